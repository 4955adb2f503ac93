// The report of a simulation.
import { count, virtualClock } from "../shared/format.js";
import { Palette } from "../shared/palette.js";
import { themeButton } from "../shared/theme.js";
import { Trends } from "../shared/trends.js";
import { Component, el, h, render } from "../shared/view.js";
import { badge, brand, choices, notice } from "../shared/widgets.js";
import { comparison, figures, headline } from "./figures.js";
import { Jobs } from "./jobs.js";
import { readReport } from "./recording.js";
import { Replay } from "./replay.js";
/** @import { Fault, Report, Run } from "./types.js" */

/** One palette serves all runs, so that a queue keeps its colour. @param {Run[]} runs */
function paletteOf(runs) {
  const paths = [...new Set(runs.flatMap((run) => run.result.queues.map((f) => f.queue ?? "")))];
  const parents = new Set(paths.map((path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0))));
  return new Palette(paths.map((path) => ({ path, leaf: !parents.has(path) })));
}

/** @param {"warn" | "bad"} tone @param {string} label @param {Fault[]} [faults] */
function faults(tone, label, faults) {
  return faults && notice(tone, faults.map(({ line, message }) => el("p", el("strong", `${label}${line ? `, line ${line}` : ""}: `), message)));
}

/** @param {Run} run @param {Palette} palette */
function details(run, palette) {
  const { result, replay, expectations } = run;
  const trends = run.series && Object.assign(new Trends(run.series, palette, virtualClock), { hidesEmpty: true });
  return el("div.stack", { key: run.name },
    el("div.row", el("p.muted.prose", run.summary), expectations > 0 && !result.unmet && badge(`${count(expectations, "expectation")} met`, "good")),
    faults("bad", "Not as expected", result.unmet),
    faults("warn", "Note", result.notes),
    headline(run),
    replay && h(Replay, { recording: replay, end: result.end, palette }),
    figures(run, palette),
    trends && el("div.columns", trends.borrowing(), trends.backlog(), trends.oldestWait(), trends.fairness(), trends.evictions(), trends.waste()),
    h(Jobs, { run, palette }));
}

/** @extends {Component<{report: Report, palette: Palette}, {chosen: number}>} */
class Page extends Component {
  state = { chosen: 0 };

  render() {
    const { report: { title, about, version, runs }, palette } = this.props;
    const { chosen } = this.state;
    return [
      el("header.top", el("div", brand(), el("span.muted", "Simulation"), el("span.push.muted.small", version), themeButton())),
      el("main",
        el("div", el("h1", title), about && el("p.prose", about)),
        runs.length > 1 && [
          comparison(runs, palette),
          el("div.row", el("h2", "In detail"), choices("Configuration", runs.map((run, i) => [i, run.name]), chosen, (i) => this.setState({ chosen: i }))),
        ],
        details(runs[chosen], palette)),
    ];
  }
}

const report = await readReport();
render(h(Page, { report, palette: paletteOf(report.runs) }), /** @type {HTMLElement} */ (document.getElementById("app")));
