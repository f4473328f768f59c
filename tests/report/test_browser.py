"""Tests the pages of pipeline runs in headless Chromium."""

import tomllib
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from report_helpers import (
    ESTIMATE_TOLERANCE,
    UNSAFE_PRODUCT_NAMES,
    find_chart,
    parse_first_number,
    render_html,
    replace_results,
    rerun_with_settings,
)

from tillwise.report.render import render_page
from tillwise.report.run_page import build_run_page

pytestmark = pytest.mark.slow

A4_CONTENT_WIDTH = (210 - 2 * 15) / 25.4 * 96  # pixels, within 15 mm margins


def render_sections(run, *names):
    """Render only the named sections, so that the browser has few charts to draw."""
    page = build_run_page(run)
    sections = [section for section in (*page.sections, *page.appendix) if section.name in names]
    return render_page(replace(page, sections=sections, appendix=()))


@pytest.fixture(scope="module")
def phone_tab(open_tab, run_with_coupons):
    return open_tab(run_with_coupons.files["report.html"].read_text(encoding="utf-8"), width=390)


@pytest.fixture(scope="module")
def what_if_tab(open_tab, run_with_history):
    return open_tab(render_html(run_with_history))


@pytest.fixture(scope="module", params=[1200, 390])
def map_tab(open_tab, run, request):
    return open_tab(render_sections(run, "products"), width=request.param)


def set_controls(page, texts):
    """Reset the sliders, move each of `texts` by HTML id to that text, and return the comparison's cells by row."""
    page.click("button[type=reset]")
    page.evaluate("new Promise((resolve) => setTimeout(resolve))")
    for control_id, text in texts.items():
        page.fill(f"#{control_id}", str(list_positions(page, control_id).index(text)))
    rows = [row.split("\t") for row in page.locator("#comparison tr").all_inner_texts()]
    return {name.strip(): cells for name, *cells in rows}


def list_positions(page, control_id):
    controls = page.evaluate("content.explorers.what_if.controls")
    return [
        position["text"] for control in controls if control["id"] == control_id for position in control["positions"]
    ]


def search_product(page, text, name):
    page.fill("#find", text)
    expect(page.locator("#found b")).to_have_text(name)


def test_phone_menu_links_every_section_and_opens_the_appendix(phone_tab, run_with_coupons):
    page = phone_tab.page
    content = build_run_page(run_with_coupons)
    phone_tab.assert_rendered()
    assert not page.is_visible("#study")
    assert page.evaluate("drawnWidths.size") == len(replace(content, appendix=()).charts)
    for anchor in [*(section.name for section in content.sections), "products", "appendix"]:
        link = page.locator(f'nav a[href="#{anchor}"]')
        expect(link).to_be_in_viewport(ratio=1)
        link.click()
        heading = page.locator(f"#{anchor} h2").first
        menu = page.locator("nav").bounding_box()
        assert menu["height"] <= heading.bounding_box()["y"] < 800
    phone_tab.assert_rendered()
    assert list(phone_tab.get_chart_widths()) == [chart.name for chart in content.charts]


def test_printing_expands_all_charts_to_the_paper_width_and_collapses_them_again(phone_tab, run_with_coupons):
    page = phone_tab.page
    page.evaluate("document.getElementById('appendix').open = false; dispatchEvent(new Event('beforeprint'))")
    drawn_widths = {name: width for name, (width, _) in phone_tab.get_chart_widths().items()}
    page.emulate_media(media="print")
    assert drawn_widths == pytest.approx(
        {name: width for name, (_, width) in phone_tab.get_chart_widths().items()}, abs=1
    )
    assert list(drawn_widths) == [chart.name for chart in build_run_page(run_with_coupons).charts]
    assert max(drawn_widths.values()) <= A4_CONTENT_WIDTH

    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert not page.is_visible("#study")
    phone_tab.assert_rendered()


def test_unchanged_controls_match_the_header_figures(what_if_tab, run_with_history):
    what_if_tab.assert_rendered()
    rows = set_controls(what_if_tab.page, {})
    figures = what_if_tab.page.locator(".figures .value").all_inner_texts()
    assert rows["Contacts"] == [f"{run_with_history.results.campaign.contacts:,}"]
    assert [*rows["Cost"], *rows["Expected profit"]] == figures[:2]


def test_settings_snippet_reproduces_the_displayed_list(what_if_tab, run_with_history):
    rows = set_controls(what_if_tab.page, {"budget": "¥5,000", "cost": "× 1.5"})
    snippet = tomllib.loads(what_if_tab.page.text_content("#changed-settings"))
    costs = {"postcard": {"cost_per_contact": 45}, "email": {"cost_per_contact": 6}}
    assert snippet == {"campaign": {"budget": 5000}, "actions": costs}
    replacements = {
        "budget = 15000": "budget = 5000",
        "contact = 4\n": "contact = 6\n",
        "contact = 30\n": "contact = 45\n",
    }
    campaign = rerun_with_settings(run_with_history, replacements).results.campaign
    expected = [campaign.actions[0].contacts, campaign.cost, campaign.expected_profit]
    displayed = [parse_first_number(rows[name][1]) for name in ("postcard", "Cost", "Expected profit")]
    assert displayed == pytest.approx(expected, rel=2 * ESTIMATE_TOLERANCE)


def test_a_smaller_budget_updates_the_comparison_the_chart_and_the_sensitivity_table(what_if_tab):
    page = what_if_tab.page
    rows = set_controls(page, {"budget": "¥3,000"})
    assert rows["Expected profit"][0] == "over budget"
    assert page.evaluate("content.figures.what_if.data[1].visible") is False
    assert parse_first_number(rows["Cost"][1]) <= 3000 < parse_first_number(rows["Cost"][0])
    assert not page.is_visible("#chart-what_if summary")  # the chart's table has the original terms
    assert page.text_content("#sensitivity .caption") == "With a budget of ¥3,000."
    sensitivity_row = page.locator("#sensitivity tbody tr", has_text="As expected").locator("td").all_text_contents()
    assert sensitivity_row[3] == rows["Expected profit"][1]
    assert rows["Expected profit"][1] in page.inner_text("#title-what_if")


def test_current_list_cost_matches_the_target_table(what_if_tab, run_with_history):
    targets = run_with_history.read_table("targets.parquet")
    rows = set_controls(what_if_tab.page, {"cost": "× 0.5"})
    saving = targets.action.map({"postcard": 15, "email": 2}).sum()
    assert parse_first_number(rows["Cost"][0]) == run_with_history.results.campaign.cost - saving
    assert parse_first_number(rows["Expected profit"][0]) == pytest.approx(
        targets.expected_gain.sum() + saving, rel=ESTIMATE_TOLERANCE
    )


def test_nobody_is_listed_without_an_uplift(what_if_tab):
    assert set_controls(what_if_tab.page, {"uplift": "None"})["Contacts"][1] == "0"
    assert "nobody" in what_if_tab.page.inner_text("#title-what_if")


def test_search_by_name_or_id_shows_the_cluster_and_neighbours(map_tab, run):
    products = run.read_table("choice/products.parquet").set_index("product")
    neighbour_table = run.read_table("choice/neighbours.parquet")
    cluster_names = [row[0] for row in find_chart(run, "product_map").table.rows]
    for product, by_id in zip(products.index[[20, -1]], (False, True), strict=True):
        search_product(map_tab.page, product if by_id else products.name[product].upper(), products.name[product])
        cluster = products.cluster[product]
        neighbours = neighbour_table.neighbour[neighbour_table["product"] == product][:5]
        assert f"is in cluster {cluster_names[cluster - 1]}" in map_tab.page.inner_text("#found")
        assert map_tab.page.locator("#neighbours button").all_inner_texts() == products.name[neighbours].tolist()
    map_tab.page.fill("#find", "no such thing")
    expect(map_tab.page.locator("#found")).to_contain_text("No product on this map matches. The map leaves out")


def test_more_button_lists_every_match(map_tab, run):
    products = run.read_table("choice/products.parquet")
    match_count = int((products.name + products.category).str.contains("a", case=False).sum())
    map_tab.page.fill("#find", "a")
    map_tab.page.get_by_role("button", name=f"and {match_count - 6:,} more").click()
    expect(map_tab.page.locator("#matches button")).to_have_count(match_count)


def test_search_marker_is_on_the_product_and_survives_zooming(map_tab, run):
    page = map_tab.page
    products = run.read_table("choice/products.parquet")
    assert set(UNSAFE_PRODUCT_NAMES) <= set(products.name[:3])
    marker = page.locator("#chart-product_map .trace").nth(-2).locator("path")
    zoom_counts = {0: 0, 1: 0, 2: 0, 30: 0, 400: 0, -1: 4}  # by row index
    for row_index, zoom_count in zoom_counts.items():
        product = products.iloc[row_index]
        search_product(page, product["product"], product["name"])
        for _ in range(zoom_count):
            page.click("#zoom-in")
        marker.scroll_into_view_if_needed()
        box = marker.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 + 2, box["y"] + box["height"] / 2, steps=2)
        expect(page.locator("#chart-product_map .hovertext .line").first).to_have_text(product["name"])
    page.click("#zoom-all")
    assert map_tab.errors == []


def test_map_zooms_resets_and_selects_a_clicked_product(map_tab):
    page = map_tab.page

    def get_axis_width():
        low, high = page.evaluate("getPlot('product_map').layout.xaxis.range")
        return high - low

    page.fill("#find", "")
    expect(page.locator("#found b")).to_have_count(0)
    initial_width = get_axis_width()
    page.click("#zoom-in")
    assert get_axis_width() == pytest.approx(0.6 * initial_width)
    page.click("#zoom-all")
    assert get_axis_width() == pytest.approx(initial_width)
    point = page.locator("#chart-product_map .point").first
    point.hover(force=True)
    name = page.locator("#chart-product_map .hovertext .line").first.text_content()
    point.click(force=True)
    expect(page.locator("#found b")).to_have_text(name)


def test_content_security_policy_blocks_injected_scripts_and_images(open_tab, run, tmp_path):
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>')
    injected = f'<script>window.ran = true</script><img src="{(tmp_path / "dot.svg").as_uri()}"></main>'
    tab = open_tab(render_html(replace_results(run, campaign=None, choice=None)).replace("</main>", injected))
    assert tab.page.evaluate("[window.ran, document.querySelector('img').naturalWidth]") == [None, 0]
    assert sum("Content Security Policy" in error for error in tab.errors) == 2


def test_page_without_javascript_shows_the_decision_appendix_and_tables(open_tab, run):
    page = open_tab(render_html(run), enable_scripts=False).page
    assert page.inner_text("h1") == f"Contact {len(run.read_table('targets.parquet')):,} customers"
    assert page.locator(".figures").bounding_box()["y"] < 400
    page.click("#appendix > summary")
    page.click("#chart-policies summary")
    assert page.locator("#chart-policies tbody tr:visible").count() == len(run.read_table("campaign/policies.parquet"))
