// Improves the site's forms, and draws its charts. Every page also works without it.
"use strict";

/** Disable the form's button while its request runs. The server also copes with a second submission. */
function showBusyState({ target: form }) {
  const button = form.querySelector("button");
  button.dataset.label = button.textContent;
  button.textContent = button.dataset.busyLabel ?? button.textContent;
  button.disabled = true;
}

/** The Back button can restore a page as it was left. */
function clearBusyStates() {
  for (const button of document.querySelectorAll("button[data-label]")) {
    button.textContent = button.dataset.label;
    button.disabled = false;
  }
}

function validateFileSize({ target: input }) {
  const isTooLarge = input.files[0]?.size > Number(input.dataset.maxBytes);
  input.setCustomValidity(isTooLarge ? "This file is too large." : "");
}

/** charts.js and plotly.js are loaded after this script, and only by a page that has charts. */
function startCharts() {
  if (!window.Plotly) return;
  addEventListener("resize", drawStalePlots);
  addEventListener("toggle", drawStalePlots, { capture: true });
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  drawStalePlots();
}

addEventListener("submit", showBusyState);
addEventListener("pageshow", clearBusyStates);
addEventListener("DOMContentLoaded", startCharts);
document.querySelector("[data-max-bytes]")?.addEventListener("change", validateFileSize);
