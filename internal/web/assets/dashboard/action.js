// A button that changes something, after a question if there is one to ask.
import { capital } from "../shared/format.js";
import { Component, el } from "../shared/view.js";
import { notice } from "../shared/widgets.js";
import { call, news } from "./api.js";

/** @extends {Component<{label: string, path: string, question?: string}, {error: string}>} */
export class Action extends Component {
  state = { error: "" };
  dialog = { current: document.createElement("dialog") };

  press = () => {
    this.setState({ error: "" });
    if (this.props.question) this.dialog.current.showModal();
    else this.act();
  };

  act = async () => {
    try {
      await call(`v1/${this.props.path}`, { method: "POST", body: {} });
      this.dialog.current?.close();
      news.dispatchEvent(new Event("stale"));
    } catch (error) {
      this.setState({ error: capital(/** @type {Error} */ (error).message) });
      this.dialog.current?.showModal();
    }
  };

  render() {
    const { label, question } = this.props;
    const { error } = this.state;
    return [
      el("button", { onClick: this.press }, label),
      el("dialog", { ref: this.dialog, "aria-label": label }, el("div.stack",
        error ? notice("bad", error) : el("p", question),
        el("div.row", el("button.push", { onClick: () => this.dialog.current.close() }, "Go back"), !error && el("button.bad", { onClick: this.act }, label)))),
    ];
  }
}
