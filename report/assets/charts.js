// Draws the charts, nearest to the viewport first and one at a time, so that scrolling is never blocked.
"use strict";

const NARROW_PLOT_WIDTH = 520; // pixels
const NARROW_WINDOW_WIDTH = 2 * NARROW_PLOT_WIDTH;
const STACKED_ROW_GAP = 0.42; // fraction of a subplot's height
const STACKED_EXTRA_TOP_MARGIN = 30; // pixels
const STACKED_HEIGHT_FACTOR = 1.8;
const PLOTLY_CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };

const content = JSON.parse(getElement("content").textContent);
const plots = [...document.querySelectorAll(".plot")];
const drawnWidths = new Map(); // plot element -> its width in pixels when it was last drawn
let detailsOpenedForPrint = [];

function getElement(id) {
  return document.getElementById(id);
}

function createElement(tagName, properties, children = []) {
  const node = document.createElement(tagName);
  Object.assign(node, properties);
  node.append(...children);
  return node;
}

function getPlot(chartName) {
  return plots.find((plot) => plot.dataset.name === chartName);
}

function isPlotVisible(plot) {
  return !plot.closest("details:not([open])");
}

function isPlotStale(plot) {
  return isPlotVisible(plot) && drawnWidths.get(plot) !== plot.clientWidth;
}

/** Decode and run plotly.js, which the page embeds as gzip in base64. */
async function loadPlotly() {
  const binaryString = atob(getElement("library").textContent);
  const compressedBytes = new Uint8Array(binaryString.length);
  for (let index = 0; index < binaryString.length; index++) {
    compressedBytes[index] = binaryString.charCodeAt(index);
  }
  const sourceStream = new Response(compressedBytes).body.pipeThrough(new DecompressionStream("gzip"));
  const source = await new Response(sourceStream).text();
  document.head.append(createElement("script", { textContent: source }));
  if (!window.Plotly) throw new Error("The chart library did not start.");
}

/** Copy `layout` for `width` pixels. On a narrow screen, stack its subplots and apply its `meta.narrow` overrides. */
function adaptLayout(layout, width) {
  const adapted = { ...structuredClone(layout), width, meta: undefined };
  const isNarrow = width < NARROW_PLOT_WIDTH && innerWidth < NARROW_WINDOW_WIDTH;
  const isPrinting = document.documentElement.classList.contains("printing");
  if (!isNarrow || isPrinting) return adapted;
  if (adapted.grid) {
    const subplotCount = adapted.grid.rows * adapted.grid.columns;
    adapted.grid = { ...adapted.grid, rows: subplotCount, columns: 1, ygap: STACKED_ROW_GAP };
    adapted.margin.t += STACKED_EXTRA_TOP_MARGIN;
    adapted.height *= STACKED_HEIGHT_FACTOR;
  }
  return { ...adapted, ...structuredClone(layout.meta?.narrow) };
}

/** Set the element's final height, so that drawing does not shift the page, and return the adapted layout. */
function reservePlotHeight(plot) {
  const layout = adaptLayout(content.figures[plot.dataset.name].layout, plot.clientWidth);
  plot.style.height = `${layout.height}px`;
  return layout;
}

function drawPlot(plot) {
  if (!window.Plotly || !isPlotVisible(plot)) return;
  drawnWidths.set(plot, plot.clientWidth);
  const traces = structuredClone(content.figures[plot.dataset.name].data);
  const layout = reservePlotHeight(plot);
  Plotly.react(plot, traces, layout, { ...PLOTLY_CONFIG });
  plot.dispatchEvent(new Event("drawn"));
}

function findNearestPlot(candidates) {
  const distances = candidates.map((plot) => Math.abs(plot.getBoundingClientRect().top));
  return candidates[distances.indexOf(Math.min(...distances))];
}

function yieldToBrowser() {
  return new Promise((resolve) => setTimeout(resolve));
}

/** Draw each visible plot that is not drawn at its current width, then set `data-drawn` on the root element. */
async function drawStalePlots() {
  plots.filter(isPlotVisible).forEach(reservePlotHeight);
  if (!window.Plotly) return;
  let stalePlots = plots.filter(isPlotStale);
  while (stalePlots.length > 0) {
    drawPlot(findNearestPlot(stalePlots));
    await yieldToBrowser();
    stalePlots = plots.filter(isPlotStale);
  }
  document.documentElement.dataset.drawn = drawnWidths.size;
}

/** Expand the collapsed sections for printing, or collapse them again. Draws synchronously: printing does not wait. */
function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  if (isPrinting) {
    detailsOpenedForPrint = [...document.querySelectorAll(".fold:not([open]), #appendix:not([open])")];
  }
  for (const details of detailsOpenedForPrint) {
    details.open = isPrinting;
  }
  plots.filter(isPlotStale).forEach(drawPlot);
}
