// Step 1: the ways to bring a table. Each ends in a File.

import { byId } from "./dom.js";
import { exampleFile } from "./example.js";

export const PASTED_CELLS = "pasted.tsv";

export function onTable(open) {
  const openText = (text) => text.trim() && open(new File([text], text.includes("\t") ? PASTED_CELLS : "pasted.csv"));

  byId("example").onclick = () => open(exampleFile());
  byId("choose").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    if (target.files.length) open(target.files[0]);
    target.value = ""; // So that the same file can be chosen again.
  };

  byId("show-paste").onclick = ({ target }) => {
    byId("paste").hidden = !byId("paste").hidden;
    target.setAttribute("aria-expanded", !byId("paste").hidden);
    byId("cells").focus();
  };
  byId("use-cells").onclick = () => openText(byId("cells").value);
  document.onpaste = (event) => {
    const text = event.clipboardData.getData("text/plain");
    // A browser takes seconds to lay out a long text, so many cells go straight to the server.
    const isForTheField = event.target.matches("input") || (event.target === byId("cells") && text.length < 50_000);
    if (isForTheField || !text.trim().includes("\n")) return;
    event.preventDefault();
    openText(text);
  };

  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = (event) => {
    document.ondragleave();
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
}
