// Searches and zooms the product map, and describes the selected product in text.

/**
 * Attach the map's controls. A product is identified by its index in the columns of `products`.
 *
 * @param products The search index from `_build_search_index` in product_map.py.
 */
function startProductMap(products) {
  const MAX_LISTED_MATCHES = 6;
  const SEARCH_DEBOUNCE_MS = 120;
  const ZOOM_IN_FACTOR = 0.6;
  const PROMPT = "Point at a product for its name, or click it for its neighbours.";
  const NEIGHBOUR_MARKER = { color: "#1c2630", size: 9, symbol: "circle-open" };
  const MATCH_MARKER = { color: "#0072b2", size: 10, line: { color: "white", width: 1 } };
  const SELECTED_MARKER = { color: "#d55e00", size: 16, line: { color: "#1c2630", width: 2 } };
  const INVISIBLE_MARKER = { size: 1, opacity: 0 };
  const DIMMED_STYLE = { opacity: 0.25, hoverinfo: "skip", hovertemplate: "" };

  const plot = getPlot("product_map");
  const figure = content.figures.product_map;
  const clusterTraces = figure.data;
  const axes = [figure.layout.xaxis, figure.layout.yaxis];
  const fullRanges = axes.map((axis) => axis.range);
  let matchIndices = [];
  let listedMatchCount = MAX_LISTED_MATCHES;
  let selectedIndex = null;
  let searchTimer;

  const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
  const escapeText = (text) => text.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);
  const formatCount = (count) => count.toLocaleString("en");
  const getCategory = (index) => products.categories[products.category[index]];
  const getPlainName = (index) => products.names[index].replace(` (id ${products.ids[index]})`, "");
  const getCoordinates = (index) => [products.x[index], products.y[index]];
  const getNeighbours = (index) => products.neighbours[index].filter((neighbour) => neighbour >= 0);
  const isPlotted = (index) => index < products.x.length;

  // Dragging updates the layout of the plot element, and not that of `figure`.
  function getVisibleRanges() {
    if (!plot.layout) return fullRanges;
    return [plot.layout.xaxis.range, plot.layout.yaxis.range];
  }

  function isInView(index) {
    const coordinates = getCoordinates(index);
    return getVisibleRanges().every(([low, high], axis) => low < coordinates[axis] && coordinates[axis] < high);
  }

  function buildMarkerTrace(indices, marker, overrides) {
    const x = indices.map((index) => products.x[index]);
    const y = indices.map((index) => products.y[index]);
    return { type: "scatter", mode: "markers", x, y, marker, hoverinfo: "skip", ...overrides };
  }

  // plotly's hover prefers the smallest marker, so during a search only one trace of equal-sized markers has hover.
  function buildSelectionTraces() {
    if (selectedIndex === null) return [];
    const highlightedIndices = [...matchIndices.filter((index) => index !== selectedIndex), selectedIndex];
    const hover = {
      text: highlightedIndices.map((index) => escapeText(products.names[index])),
      customdata: highlightedIndices.map((index) => [escapeText(getCategory(index)), products.buyers[index], index]),
      hoverinfo: "text",
      hovertemplate: "<b>%{text}</b><br>Buyers: %{customdata[1]:,}<extra></extra>",
    };
    return [
      buildMarkerTrace(getNeighbours(selectedIndex).filter(isPlotted), NEIGHBOUR_MARKER),
      buildMarkerTrace(highlightedIndices, MATCH_MARKER),
      buildMarkerTrace([selectedIndex], SELECTED_MARKER),
      buildMarkerTrace(highlightedIndices, INVISIBLE_MARKER, hover),
    ];
  }

  function drawMap(ranges) {
    const style = matchIndices.length > 0 ? DIMMED_STYLE : {};
    const styledTraces = clusterTraces.map((trace) => ({ ...trace, ...style }));
    figure.data = [...styledTraces, ...buildSelectionTraces()];
    for (const [index, axis] of axes.entries()) {
      axis.range = ranges[index];
    }
    drawPlot(plot);
  }

  /** Multiply both ranges' widths by `factor`, centred on the selected product if there is one. */
  function scaleRanges(factor) {
    const ranges = getVisibleRanges().map(([low, high], axis) => {
      const centre = selectedIndex === null ? (low + high) / 2 : getCoordinates(selectedIndex)[axis];
      const halfWidth = (factor * (high - low)) / 2;
      return [centre - halfWidth, centre + halfWidth];
    });
    drawMap(ranges);
  }

  /** Create a button that selects the product, or plain text if the product is not plotted. */
  function createProductControl(index) {
    const textContent = products.names[index];
    if (!isPlotted(index)) return createElement("span", { textContent });
    const button = createElement("button", { type: "button", textContent, onclick: () => selectProduct(index) });
    button.setAttribute("aria-pressed", index === selectedIndex);
    return button;
  }

  function expandMatchList() {
    listedMatchCount = matchIndices.length;
    selectProduct(selectedIndex);
    getElement("matches").children[MAX_LISTED_MATCHES].focus();
  }

  function createMatchList() {
    const children = ["Found: ", ...matchIndices.slice(0, listedMatchCount).map(createProductControl)];
    const unlistedCount = matchIndices.length - listedMatchCount;
    if (unlistedCount > 0) {
      const textContent = `and ${formatCount(unlistedCount)} more`;
      children.push(createElement("button", { type: "button", textContent, onclick: expandMatchList }));
    }
    return createElement("p", { id: "matches" }, children);
  }

  function createProductDescription(index) {
    const name = products.names[index];
    const category = getCategory(index);
    const attributes = [];
    if (products.ids[index] !== name && name === getPlainName(index)) attributes.push(`id ${products.ids[index]}`);
    if (category) attributes.push(category);
    const buyerCount = products.buyers[index];
    attributes.push(buyerCount === 1 ? "1 buyer" : `${formatCount(buyerCount)} buyers`);
    const clusterName = products.clusters[products.cluster[index]];
    const nameElement = createElement("b", { textContent: name });
    return createElement("p", {}, [nameElement, ` (${attributes.join(", ")}) is in cluster ${clusterName}.`]);
  }

  function createNeighbourList(index) {
    const controls = getNeighbours(index).map(createProductControl);
    const children = controls.length > 0 ? ["Its nearest neighbours: ", ...controls] : [];
    return createElement("p", { id: "neighbours" }, children);
  }

  function selectProduct(index) {
    selectedIndex = index;
    const paragraphs = [createProductDescription(index), createNeighbourList(index)];
    if (matchIndices.length > 1) paragraphs.unshift(createMatchList());
    const scrollTop = getElement("matches")?.scrollTop ?? 0;
    getElement("found").replaceChildren(...paragraphs);
    getElement("matches")?.scrollTo({ top: scrollTop });
    drawMap(isInView(index) ? getVisibleRanges() : fullRanges);
  }

  function clearSelection(message) {
    selectedIndex = null;
    getElement("found").replaceChildren(message);
    drawMap(getVisibleRanges());
  }

  /** Return the indices of the products that contain every term of the normalized `query`, exact matches first. */
  function findMatches(query) {
    if (!query) return [];
    const terms = query.split(/\s+/);
    function containsAllTerms(index) {
      const text = normalizeText(`${getPlainName(index)} ${getCategory(index)} ${products.ids[index]}`);
      return terms.every((term) => text.includes(term));
    }
    function isExactMatch(index) {
      return [products.ids[index], getPlainName(index)].some((text) => normalizeText(text).trim() === query);
    }
    const indices = [...products.ids.keys()].filter(containsAllTerms);
    return [...indices.filter(isExactMatch), ...indices.filter((index) => !isExactMatch(index))];
  }

  function searchProducts(inputText) {
    const query = normalizeText(inputText).trim();
    matchIndices = findMatches(query);
    listedMatchCount = MAX_LISTED_MATCHES;
    if (matchIndices.length > 0) {
      selectProduct(matchIndices[0]);
    } else if (query) {
      clearSelection(`No product on this map matches. ${products.coverage}`);
    } else {
      clearSelection(PROMPT);
    }
  }

  // `plot.on` exists only after plotly has drawn the element.
  function addClickListener() {
    plot.on("plotly_click", ({ points }) => {
      const [, , index] = points[0].customdata;
      selectProduct(index);
    });
  }

  clearSelection(PROMPT);
  getElement("find").addEventListener("input", ({ target }) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => searchProducts(target.value), SEARCH_DEBOUNCE_MS);
  });
  plot.addEventListener("drawn", addClickListener, { once: true });
  getElement("zoom-in").addEventListener("click", () => scaleRanges(ZOOM_IN_FACTOR));
  getElement("zoom-out").addEventListener("click", () => scaleRanges(1 / ZOOM_IN_FACTOR));
  getElement("zoom-all").addEventListener("click", () => drawMap(fullRanges));
}
