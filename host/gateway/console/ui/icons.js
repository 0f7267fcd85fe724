// Line icons, on a grid of 20.

import { html } from "../vendor/page.js";

const PATHS = {
  attach:
    "M15.5 9.5 10 15a3.5 3.5 0 0 1-5-5l6-6a2.3 2.3 0 0 1 3.3 3.3l-6 6a1.1 1.1 0 0 1-1.6-1.6L12 6.5",
  branch: "M6 3v14M6 12c0-3 8-1 8-6V4",
  chart: "M4 16v-5M10 16V4M16 16V8",
  clock: "M10 17a7 7 0 1 0 0-14 7 7 0 0 0 0 14zM10 6v4l3 2",
  close: "m5 5 10 10M15 5 5 15",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  edit: "m4 16 1-4 8-8 3 3-8 8z",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  folder: "M3 5h5l2 2h7v9H3z",
  health: "M2 10h4l2-5 4 10 2-5h4",
  list: "M7 5h10M7 10h10M7 15h10M3 5h.1M3 10h.1M3 15h.1",
  menu: "M3 5h14M3 10h14M3 15h14",
  people: "M10 10a3 3 0 1 0 0-6 3 3 0 0 0 0 6zM4 17c1-5 11-5 12 0",
  plug: "M7 3v4M13 3v4M5 7h10v3a5 5 0 0 1-10 0zM10 15v3",
  plus: "M10 4v12M4 10h12",
  send: "M10 16V4M5 9l5-5 5 5",
  sliders: "M3 6h14M3 14h14M7 3v6M13 11v6",
  stop: "M6 6h8v8H6z",
  trash: "M4 6h12M8 6V4h4v2M6 6l1 11h6l1-11",
  undo: "M7 4 3 8l4 4M3 8h9a4 4 0 0 1 0 8H9",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {{ name: IconName }} props */
export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
