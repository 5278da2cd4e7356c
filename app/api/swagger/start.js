// Starts Swagger UI. A route with an id needs a real model or job, and import needs a real file, so this page
// makes them through the public API when "Execute" is pressed. The server knows nothing of the stand-ins.

const STAND_IN = "example";
const base = new URL(".", location.href).href;
const spec = await (await fetch(`${base}openapi.json`)).json();
const [exampleBody] = spec.components.schemas.ImputeRequest.examples;
spec.servers = [{ url: base.slice(0, -1) }];

for (const [path, operations] of Object.entries(spec.paths)) {
  const thing = path.includes("/jobs/") ? "runs a job on" : "fits and stores a model on";
  for (const parameter of Object.values(operations).flatMap((operation) => operation.parameters ?? [])) {
    if (parameter.in !== "path") continue;
    parameter.example = STAND_IN;
    parameter.description = `With \`${STAND_IN}\`, this page first ${thing} the example table, and sends its id.`;
  }
}
Object.assign(spec.paths["/v1/models/import"].post.requestBody, {
  required: false,
  description: "With no file, this page first fits and stores a model on the example table, and sends its export.",
});

// Resolves to a stand-in's path, or to null where the server refuses: then the real request shows why.
const made = new Map();
async function standIn(kind, credentials) {
  const get = (path) => fetch(base + path, { headers: credentials });
  if (made.has(kind) && (await get(made.get(kind))).ok) return made.get(kind);
  const isJob = kind === "jobs";
  const reply = await fetch(base + (isJob ? "v1/impute" : "v1/models"), {
    method: "POST",
    headers: { ...credentials, "Content-Type": "application/json", ...(isJob && { Prefer: "respond-async" }) },
    body: JSON.stringify(exampleBody),
  });
  if (!reply.ok) return null;
  const path = reply.headers.get("Location").slice(1);
  while (isJob && ["queued", "running"].includes((await (await get(path)).json()).status)) {
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
  made.set(kind, path);
  return path;
}

async function useStandIns(request) {
  const { Authorization } = request.headers;
  const credentials = Authorization ? { Authorization } : {};
  const named = request.url.match(new RegExp(`v1/(models|jobs)/${STAND_IN}(?=$|[/?])`));
  if (named) {
    request.url = request.url.replace(named[0], (await standIn(named[1], credentials)) ?? named[0]);
  } else if (request.url.endsWith("/v1/models/import") && !(request.body instanceof Blob)) {
    const path = await standIn("models", credentials);
    if (path) {
      const exported = await fetch(`${base}${path}/export`, { headers: credentials });
      request.body = new File([await exported.blob()], "model.safetensors");
      request.headers["Content-Type"] = "application/octet-stream";
    }
  }
  return request;
}

SwaggerUIBundle({
  dom_id: "#swagger-ui",
  spec,
  deepLinking: true,
  validatorUrl: null,
  requestInterceptor: useStandIns,
});
