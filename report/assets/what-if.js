// Shows the scenario that the what-if sliders select. It computes nothing: report/what_if_section.py builds `state`.

const readPosition = (control) => getElement(control.id).valueAsNumber;

/** Returns the TOML that makes a run select the best list. */
function formatChangedSettings(changedControls, baseSettings) {
  const linesByTable = structuredClone(baseSettings);
  for (const control of changedControls) {
    for (const [table, lines] of Object.entries(control.positions[readPosition(control)].settings)) {
      linesByTable[table] ??= [];
      linesByTable[table].push(...lines);
    }
  }
  const tables = Object.entries(linesByTable).map(([table, lines]) => `[${table}]\n${lines.join("\n")}\n`);
  return tables.join("\n") || "# Nothing has been changed.";
}

function createTableRow(texts, tag = "td") {
  const cells = texts.map((text, column) => createElement(tag, { textContent: text, className: column ? "" : "text-cell" }));
  return createElement("tr", {}, cells);
}

function showComparison(point, rowLabels, showsBest) {
  const columnCount = showsBest ? 3 : 2;
  const header = ["", "This list", "Best list"].slice(0, columnCount);
  const rows = rowLabels.map((label, i) => [label, point.currentCells[i], point.bestCells[i]].slice(0, columnCount));
  getElement("comparison").replaceChildren(createTableRow(header, "th"), ...rows.map((row) => createTableRow(row)));
}

function showSensitivity({ rows, caption }) {
  const container = getElement("sensitivity");
  container.querySelector(".caption").textContent = caption;
  container.querySelector("tbody").replaceChildren(...rows.map((row) => createTableRow(row)));
}

function showCurve({ best, current, points }, budgetIndex, showsBest) {
  const [curveTrace, currentMarker, bestMarker] = content.figures.what_if.data;
  Object.assign(curveTrace, best);
  Object.assign(currentMarker, current, { visible: !points[budgetIndex].isOverBudget });
  Object.assign(bestMarker, {
    x: [best.x[budgetIndex]],
    y: [best.y[budgetIndex]],
    text: [best.text[budgetIndex]],
    visible: showsBest,
  });
  drawPlot(getPlot("what_if"));
}

function updateWhatIf(state, initialTitle) {
  for (const control of state.controls) {
    const { text } = control.positions[readPosition(control)];
    getElement(`${control.id}-value`).textContent = text;
    getElement(control.id).ariaValueText = text;
  }
  const [budgetIndex, upliftIndex, costIndex] = state.controls.map(readPosition);
  const curve = state.curves[upliftIndex][costIndex];
  const changedControls = state.controls.filter((control) => readPosition(control) !== control.initial_index);
  const hasChanges = changedControls.length > 0;
  const showsBest = hasChanges || !state.isRankedByGain;

  const title = hasChanges ? curve.points[budgetIndex].title : initialTitle;
  getElement("title-what_if").textContent = title;
  getElement("mobile-title").textContent = title; // on a phone the chart is off screen, below the controls
  getElement("what-if-result").classList.toggle("changed", hasChanges);
  getElement("changed-settings").textContent = formatChangedSettings(changedControls, state.baseSettings);
  showComparison(curve.points[budgetIndex], state.rowLabels, showsBest);
  showSensitivity(state.sensitivityTables[budgetIndex]);
  showCurve(curve, budgetIndex, showsBest);
}

function startWhatIf(state) {
  const initialTitle = getElement("title-what_if").textContent;
  const updateView = () => updateWhatIf(state, initialTitle);
  const form = getElement("controls");
  form.addEventListener("input", updateView);
  form.addEventListener("reset", () => setTimeout(updateView)); // the event fires before the values are reset
  updateView();
}
