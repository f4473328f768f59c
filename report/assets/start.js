// Initializes the page. The header is plain HTML, and is painted before this script runs.

function expandAppendix() {
  getElement("appendix").open = true;
  drawStalePlots();
}

function showChartTables() {
  getElement("chart-error").hidden = false;
  for (const table of document.querySelectorAll(".chart-table")) table.open = true;
}

async function startCharts() {
  try {
    await loadPlotly();
    addEventListener("resize", drawStalePlots);
    await drawStalePlots();
  } catch (error) {
    showChartTables();
    throw error;
  }
}

drawStalePlots(); // until plotly.js is loaded, this only reserves each chart's height
if (content.explorers.what_if) startWhatIf(content.explorers.what_if);
if (content.explorers.product_map) startProductMap(content.explorers.product_map);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
getElement("appendix")?.addEventListener("toggle", drawStalePlots);
for (const link of document.querySelectorAll(".opens-appendix")) link.addEventListener("click", expandAppendix);
startCharts();
