// Asks the run for its state and shows it. Text from the run enters the page only as text nodes.
import { chart, clock, crowdStyle, drawLoss, drawMargin, lineStyles, lossClasses, swatch } from "./plots.js";

const refreshMs = 2000, timeoutMs = 5000;
const verdicts = {
  good: "✓ Good output", degraded: "▲ Good output, with warnings", waiting: "… Waiting for data", failing: "✕ Failing",
  gone: "✕ The run no longer answers",
};
const $ = (id) => document.getElementById(id);
let last = null; // the latest answer

// Control and direction characters are spelled out, so that a name cannot rearrange its neighbours.
const visible = (text) => String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu,
  (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
const stamp = (time) => `${time.slice(0, 10)} ${clock(time)}`;
const whole = (n) => n.toLocaleString("en");
const sum = (values) => values.reduce((a, b) => a + b, 0);
const ago = (status, time) =>
  time ? `${(Math.max(Date.parse(status.time) - Date.parse(time), 0) / 1000).toFixed(0)} s ago` : "never";

// Rounding never turns a loss into none, nor a part into all.
function percent(part, all) {
  if (!all) return "–";
  if (part === 0 || part === all) return part ? "100%" : "0%";
  const value = 100 * part / all;
  return value < 0.01 ? "<0.01%" : `${Math.min(value, 99.99).toFixed(2)}%`;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.map((child) => child instanceof Node ? child : visible(child)));
  return node;
}

// Columns map a heading to its class. A row is its cells, and whether it needs attention.
function table(id, columns, rows) {
  const classes = Object.values(columns);
  const line = (tag, cells, bad) =>
    element("tr", bad && "bad", ...cells.map((cell, i) => element(tag, classes[i], cell)));
  $(id).replaceChildren(rows.length
    ? element("table", "", line("th", Object.keys(columns)), ...rows.map(([cells, bad]) => line("td", cells, bad)))
    : element("p", "note", "None."));
}

function key(id, entries) {
  $(id).replaceChildren(...entries.map((entry) => element("span", "", element("canvas"), entry.label)));
  $(id).querySelectorAll("canvas").forEach((canvas, i) => swatch(canvas, entries[i]));
}

function banner(verdict, reasons, warnings) {
  $("banner").className = verdict;
  // A screen reader speaks every change of this heading.
  if ($("verdict").textContent !== verdicts[verdict]) $("verdict").textContent = verdicts[verdict];
  $("reasons").replaceChildren(
    ...reasons.map((text) => element("li", "reason", text)), ...warnings.map((text) => element("li", "", text)));
  $("main").classList.toggle("stale", verdict === "gone");
  document.title = `${verdicts[verdict]} · ${visible(last?.status.name || "Skyledger")}`;
}

function showFacts(s) {
  const expected = sum(s.stations.map((station) => station.expected));
  const lost = sum(s.stations.map((station) => station.expected - station.good));
  const lag = `${Math.abs(s.lag_s).toFixed(1)} s ${s.lag_s < 0 ? "ahead" : "behind"}`;
  $("facts").replaceChildren(...[
    ["Last good output", ago(s, s.last_good_output), `${whole(s.blocks.done)} blocks, ${whole(s.blocks.lost)} lost`],
    ["Data time", s.data_time ? clock(s.data_time) : "none yet",
      s.data_time ? `${s.data_time.slice(0, 10)}; ${lag}` : ""],
    ["Samples lost", percent(lost, expected), `over ${s.stations.length} stations`],
    ["Backend", s.backend || "none", `${s.device ? `${s.device}; ` : ""}${s.standby ? "standby ready" : "no standby"}`],
    ...s.cards.map((card) => [`Card ${card.name}`, card.aside ? "set aside" : card.device ? "in use" : "starting",
      `${whole(card.blocks)} blocks, ${whole(card.faults)} faults`]),
    ["Faults", whole(sum(Object.values(s.faults))), `${s.outage_s.toFixed(1)} s of outage`],
    ["NATS", s.nats_connected ? "connected" : "not connected", ""],
  ].map(([name, value, note]) =>
    element("div", "", element("dt", "", name), element("dd", "value", value), element("dd", "note", note))));
}

function showTables(s) {
  const bar = (value, max) => Object.assign(element("progress"), { max: max || 1, value });
  table("queues", { Queue: "text", Depth: "", Full: "number", State: "text" }, [
    [["input ring", bar(s.ring_held, s.ring_depth), percent(s.ring_held, s.ring_depth),
      `${s.ring_held} of ${s.ring_depth} steps; margin ${s.margin_s.toFixed(2)} s`]],
    ...s.sinks.map((sink) => [[sink.name, bar(sink.queued, sink.capacity), percent(sink.queued, sink.capacity),
      sink.failure ? `✕ ${sink.failure}` : `last write ${ago(s, sink.last_write)}`], sink.failure]),
  ]);

  const trouble = (t) => [t.losing && `losing (${t.losing})`, ["zero", "not finite"].includes(t.power) &&
    `power ${t.power}`].filter(Boolean).join(", ");
  const worstFirst = [...s.stations].sort((a, b) => !!trouble(b) - !!trouble(a) || a.good - b.good);
  table("stations", {
    Station: "text", Now: "", Lost: "number", Causes: "text", Packets: "number", "Kernel drops": "number",
    Late: "number", Repeated: "number", Reordered: "number", Invalid: "number",
  }, worstFirst.map((t) => [[
    t.name, trouble(t) ? `▲ ${trouble(t)}` : s.healthy ? "good" : "–", percent(t.expected - t.good, t.expected),
    Object.entries(t.flagged).map(([cause, n]) => `${cause} ${percent(n, t.expected)}`).join(", "),
    ...[t.packets, t.kernel_drops, t.late, t.repeated, t.reordered, t.invalid].map(whole),
  ], trouble(t)]));

  table("faults", { Time: "", Fault: "text", Action: "", Outage: "number" }, s.recent_faults.map((f) => [[
    stamp(f.time).slice(5), `${f.name}${f.injected ? " (drill)" : ""}${f.message ? `: ${f.message}` : ""}`, f.action,
    `${(f.outage_ns / 1e9).toFixed(2)} s`,
  ]]).reverse());
  table("events", { Time: "", Kind: "", Message: "text" }, s.recent_events.map((e) => [[
    stamp(e.time).slice(5), e.kind, `${s.stations[e.station] ? `${s.stations[e.station].name}: ` : ""}${e.message}`,
  ]]).reverse());
}

// The range of one coordinate of some series, with a little room.
function extent(series, coordinate, room) {
  let low = Infinity, high = -Infinity;
  for (const point of series.flatMap(({ points }) => points).filter(Boolean)) {
    low = Math.min(low, point[coordinate]);
    high = Math.max(high, point[coordinate]);
  }
  return low > high ? { low: 0, high: 1 } : { low: low - room, high: high + room };
}

function showSky(plots, names) {
  const absent = !plots.correlator ? "This run has no correlator, so there are no visibilities to show."
    : !plots.subbands.length ? "No integration has finished yet." : "";
  for (const id of ["spectra", "spectra-key", "station", "fringes"]) $(id).hidden = !!absent;
  $("spectra-note").textContent = $("fringes-note").textContent = absent;
  if (absent) return;

  const known = plots.subbands.every((subband) => subband.mhz);
  const across = (values) => plots.subbands.flatMap((subband) => [...values(subband).map((value, i, all) =>
    value === null ? null : [known ? subband.mhz[i] : subband.subband + i / all.length, value]), null]);
  const x = extent([{ points: across((subband) => subband.power[0].map(() => 0)) }], 0, 0.01);
  const axis = known ? "frequency in MHz" : "position in the list of subbands";

  const few = names.length <= lineStyles.length, picked = Math.max($("station").selectedIndex, 0);
  $("station").hidden = few;
  const series = names.map((label, station) => ({
    label, style: few ? lineStyles[station] : station === picked ? { ...lineStyles[0], width: 2.2 } : crowdStyle,
    points: across((subband) => subband.power[station].map((power) => power > 0 ? 10 * Math.log10(power) : null)),
  }));
  const named = few ? series : [series[picked]];
  chart($("spectra"), 230, x, extent(series, 1, 1), [...series.filter((s) => !named.includes(s)), ...named]);
  key("spectra-key", [
    ...named.map((s) => ({ ...s.style, label: s.label + (s.points.some(Boolean) ? "" : " (no power)") })),
    ...few ? [] : [{ ...crowdStyle, label: "other stations" }],
  ]);
  const times = plots.subbands.map((subband) => Date.parse(subband.time));
  const when = [...new Set([Math.min(...times), Math.max(...times)].map(clock))].join(" to ");
  $("spectra-note").textContent = `Power in dB against ${axis}, in ${plots.subbands.length} subbands, at ${when}.`;

  $("fringes").replaceChildren(...plots.pairs.map(([a, b], pair) => {
    const coherence = plots.subbands.flatMap((subband) => subband.coherence[pair]).filter((c) => c !== null);
    const note = coherence.length ? `coherence ${(sum(coherence) / coherence.length).toFixed(3)}` : "no data";
    return element("figure", "", element("figcaption", "", element("b", "", names[a], " × ", names[b])),
      element("div", "note", note), element("canvas"));
  }));
  $("fringes").querySelectorAll("canvas").forEach((canvas, pair) => chart(canvas, 130, x,
    { low: -180, high: 180, steps: [90], unit: "°" }, [{ points: across((subband) => subband.phase_deg[pair]) }]));
  $("fringes-note").textContent = plots.pairs.length
    ? `Phase of XX against ${axis}. A line is a fringe, its slope is a delay, and scatter is noise.`
    : "One station has no baselines.";
}

function draw() {
  if (!last) return;
  const { status, plots } = last, names = status.stations.map((station) => visible(station.name));
  if (names.length !== $("station").length || names.some((name, i) => $("station")[i].value !== name)) {
    $("station").replaceChildren(...names.map((name) => new Option(name, name)));
  }
  const history = plots[$("span").value];
  drawLoss($("loss"), history, names);
  key("loss-key", lossClasses);
  drawMargin($("margin"), history);
  showSky(plots, names);
}

async function ask(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

async function refresh() {
  try {
    const [status, plots] = await Promise.all([ask("status.json"), ask("plots.json")]);
    last = { status, plots };
  } catch {
    const since = last ? `All that follows is from its last answer, at ${stamp(last.status.time)} UTC. ` : "";
    banner("gone", [`It has ended, hung or become unreachable. ${since}This page keeps trying.`], []);
    return;
  } finally {
    setTimeout(refresh, refreshMs);
  }
  const { status } = last;
  $("main").hidden = false;
  $("name").textContent = visible(`Skyledger · ${status.name || "unnamed run"} · ` +
    `started ${stamp(status.started)} · updated ${clock(status.time)} UTC`);
  banner(status.verdict, status.reasons, status.warnings);
  showFacts(status);
  showTables(status);
  draw();
}

$("span").onchange = $("station").onchange = window.onresize = draw;
refresh();
