// Shows a long list a page at a time, so that no view grows with the cluster.
import { number } from "./format.js";
import { Component } from "./view.js";
import { pager } from "./widgets.js";
/** @import { Child } from "./view.js" */

/** @extends {Component<{total: number, size: number, draw: (from: number, to: number) => Child}, {page: number}>} */
export class Paged extends Component {
  state = { page: 0 };

  render() {
    const { total, size, draw } = this.props;
    const page = Math.max(Math.min(this.state.page, Math.ceil(total / size) - 1), 0);
    const from = page * size;
    const to = Math.min(from + size, total);
    const previous = page > 0 && (() => this.setState({ page: page - 1 }));
    const next = to < total && (() => this.setState({ page: page + 1 }));
    return [draw(from, to), total > size && pager(`${number(from + 1)} to ${number(to)} of ${number(total)}`, previous, next)];
  }
}
