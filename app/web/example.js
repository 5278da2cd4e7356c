// A made-up table to try the page on: a day in a greenhouse in each row.

const ROWS = 400;

export function exampleFile() {
  let state = 2019;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  const orGap = (text, share) => (uniform() < share ? "" : text);

  const lines = ["sample_id,crop,temperature,sunlight,humidity,water,growth,soil_ph"];
  for (let row = 1; row <= ROWS; row++) {
    const crop = Math.floor(3 * uniform());
    const temperature = 12 + 22 * uniform();
    const sunlight = 0.4 * temperature + 1.3 * normal();
    const humidity = 96 - 1.5 * temperature + 6 * normal();
    const water = 1 + 1.4 * crop + 0.07 * temperature + 0.2 * normal();
    const growth = 2 + 14 * Math.exp(-(((temperature - 24) / 5) ** 2)) + 0.5 * crop + 0.5 * normal();
    const cells = [
      `G-${String(row).padStart(3, "0")}`,
      orGap(["lettuce", "pepper", "tomato"][crop], 0.08),
      orGap(temperature.toFixed(1), 0.06),
      orGap(sunlight.toFixed(1), 0.12),
      orGap(humidity.toFixed(0), row > 250 && row < 290 ? 1 : 0.08),
      orGap(water.toFixed(2), 0.1),
      orGap(growth.toFixed(1), 0.25),
      orGap((6.5 + 0.3 * normal()).toFixed(1), 0.1),
    ];
    lines.push(cells.join(","));
  }
  return new File([`${lines.join("\n")}\n`], "made-up-greenhouse.csv");
}
