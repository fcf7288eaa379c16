// Drawing on canvases. Colours differ in lightness or come with a dash, so that none depends on telling hues apart.
const ink = "#525d6c", rule = "#e6e9ee", blue = "#0072b2";
const font = "12px system-ui, sans-serif";

export const lineStyles = [
  { colour: blue, dash: [] }, { colour: "#d55e00", dash: [7, 3] }, { colour: "#000", dash: [2, 3] },
  { colour: "#009e73", dash: [10, 3, 2, 3] }, { colour: "#cc79a7", dash: [14, 5] },
];
export const crowdStyle = { colour: "#9aa4b2", dash: [], width: 0.6 };

// Each class holds thousandths up to `most`.
export const lossClasses = [
  { most: -1, colour: null, label: "no block came" }, { most: 0, colour: "#dcebf5", label: "no loss" },
  { most: 10, colour: "#f5c84c", label: "up to 1%" }, { most: 100, colour: "#e07b00", label: "up to 10%" },
  { most: 999, colour: "#9c2a00", label: "over 10%" }, { most: 1000, colour: "#111", label: "all lost" },
];

export const clock = (time) => new Date(time).toISOString().slice(11, 19);

function surface(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth, scale = devicePixelRatio;
  canvas.width = width * scale;
  canvas.height = height * scale;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = font;
  pen.textBaseline = "middle";
  return [pen, width];
}

function label(pen, text, x, y, align) {
  pen.fillStyle = ink;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

function shorten(pen, text, width) {
  if (pen.measureText(text).width <= width) return text;
  const letters = [...text].slice(0, 40);
  while (letters.length && pen.measureText(`${letters.join("")}…`).width > width) letters.pop();
  return `${letters.join("")}…`;
}

function lossFill(pen, colour) {
  if (colour) return colour;
  const hatch = new OffscreenCanvas(6, 6).getContext("2d");
  stroke(hatch, { colour: "#7b8594", dash: [], width: 1 }, [[0, 6], [6, 0]]);
  return pen.createPattern(hatch.canvas, "repeat");
}

// A null point breaks the line. A point with no neighbour is drawn as a dot.
function stroke(pen, style, points) {
  pen.strokeStyle = pen.fillStyle = style.colour;
  pen.lineWidth = style.width ?? 1.6;
  pen.setLineDash(style.dash);
  pen.beginPath();
  points.forEach((point, i) => {
    if (!point) return;
    if (points[i - 1]) pen.lineTo(...point);
    else pen.moveTo(...point);
    const r = pen.lineWidth;
    if (!points[i - 1] && !points[i + 1]) pen.fillRect(point[0] - r, point[1] - r, 2 * r, 2 * r);
  });
  pen.stroke();
}

export function swatch(canvas, style) {
  const [pen, width] = surface(canvas, 12);
  if (style.dash) return stroke(pen, style, [[0, 6], [width, 6]]);
  pen.fillStyle = lossFill(pen, style.colour);
  pen.fillRect(0, 0, width, 12);
}

function ticks(low, high, most, steps) {
  const rough = (high - low) / Math.max(most, 1), decade = 10 ** Math.floor(Math.log10(rough));
  const step = [...(steps ?? []), ...[1, 2, 5, 10].map((n) => n * decade)].find((s) => s >= rough);
  const values = [];
  for (let i = Math.ceil(low / step); i * step <= high && values.length < 50; i++) {
    values.push(+(i * step).toPrecision(13));
  }
  return values;
}

// The axis of a history, in seconds since 1970. A young one is padded, so that its first bin is not the whole plot.
function timeAxis(history) {
  const low = Date.parse(history.start) / 1000, bins = Math.max(history.margin_s.length, 30);
  const high = low + bins * history.bin_s;
  const steps = [5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
  const format = (t) => high - low > 86400 ? new Date(t * 1000).toISOString().slice(5, 16).replace("T", " ")
    : clock(t * 1000);
  return { low, high, bins, steps, format };
}

function drawTicks(pen, x, left, right, bottom) {
  for (const tick of ticks(x.low, x.high, (right - left) / 80, x.steps)) {
    const at = left + (tick - x.low) / (x.high - x.low) * (right - left);
    pen.fillStyle = ink;
    pen.fillRect(Math.round(at), bottom, 1, 4);
    label(pen, (x.format ?? String)(tick), at, bottom + 13, "center");
  }
}

// Each series has points, as [x, y] or null, and a style, which is null for dots.
export function chart(canvas, height, x, y, series) {
  const [pen, width] = surface(canvas, height);
  const left = 46, right = width - 28, top = 8, bottom = height - 22;
  const place = ([u, v]) => [
    left + (u - x.low) / (x.high - x.low) * (right - left), bottom - (v - y.low) / (y.high - y.low) * (bottom - top),
  ];
  for (const tick of ticks(y.low, y.high, (bottom - top) / 24, y.steps)) {
    const at = Math.round(place([0, tick])[1]);
    pen.fillStyle = rule;
    pen.fillRect(left, at, right - left, 1);
    label(pen, tick + (y.unit ?? ""), left - 6, at, "right");
  }
  drawTicks(pen, x, left, right, bottom);
  for (const { points, style } of series) {
    const placed = points.map((point) => point && place(point));
    if (style) stroke(pen, style, placed);
    else for (const point of placed) stroke(pen, { colour: blue, dash: [], width: 1.2 }, [point]);
  }
}

export function drawMargin(canvas, history) {
  const x = timeAxis(history);
  const points = history.margin_s.map((s, i) => s === null ? null : [x.low + (i + 0.5) * history.bin_s, s]);
  const high = Math.max(0.1, ...history.margin_s) * 1.1;
  chart(canvas, 150, x, { low: 0, high }, [{ points, style: lineStyles[0] }]);
}

// A row for each station. Where names do not all fit, those of the worst stations win.
export function drawLoss(canvas, history, names) {
  const row = Math.max(1, Math.min(26, Math.floor(620 / names.length))), top = 6, bottom = top + row * names.length;
  const [pen, width] = surface(canvas, bottom + 22);
  const widest = Math.max(...names.map((name) => pen.measureText(name).width));
  const left = Math.ceil(Math.min(widest, 170, width / 4)) + 12, right = width - 28, x = timeAxis(history);
  const edge = (bin) => Math.round(left + bin * (right - left) / x.bins);
  const fills = lossClasses.map((c) => lossFill(pen, c.colour));
  history.loss.forEach((cells, station) => cells.forEach((loss, bin) => {
    pen.fillStyle = fills[lossClasses.findIndex((c) => loss <= c.most)];
    pen.fillRect(edge(bin), top + station * row, edge(bin + 1) - edge(bin), row - (row > 5 ? 1 : 0));
  }));
  const lost = history.loss.map((cells) => cells.reduce((sum, loss) => sum + Math.max(loss, 0), 0));
  const labelled = [];
  for (const station of [...names.keys()].sort((a, b) => lost[b] - lost[a])) {
    if (labelled.some((other) => Math.abs(other - station) * row < (row < 13 ? 20 : 13))) continue;
    labelled.push(station);
    const y = top + (station + 0.5) * row;
    label(pen, shorten(pen, names[station], left - 12), left - 8, y, "right");
    pen.fillRect(left - 5, Math.floor(y), 4, 1);
  }
  drawTicks(pen, x, left, right, bottom);
  canvas.onmousemove = (event) => {
    const station = Math.floor((event.offsetY - top) / row);
    const bin = Math.floor((event.offsetX - left) / (right - left) * x.bins), loss = history.loss[station]?.[bin];
    canvas.title = loss === undefined ? names[station] ?? "" : `${names[station]}, ` +
      `${clock((x.low + bin * history.bin_s) * 1000)}: ${loss < 0 ? "no block came" : `${loss / 10}% lost`}`;
  };
}
