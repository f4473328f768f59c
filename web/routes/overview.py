"""Shows the list of projects, and each one's overview and customer base."""

from fastapi import APIRouter, Request, Response

from tillwise.runtime.errors import UserError
from tillwise.web.pages.customers import build_customers_page
from tillwise.web.pages.overview import (
    Overview,
    build_overview_calendar,
    build_overview_page,
    describe_campaign_state,
    load_overview,
)
from tillwise.web.rendering import redirect_to, render_template
from tillwise.web.state import ProjectParameter, SiteParameter

router = APIRouter()


@router.get("/")
def list_projects(request: Request, site: SiteParameter) -> Response:
    projects = list(site.projects.values())
    if len(projects) == 1:
        return redirect_to(request, projects[0].path)
    overviews: list[Overview] = []
    failures = []
    for project in projects:
        try:
            overviews.append(load_overview(project))
        except UserError as error:  # one project's invalid settings must not hide the others
            failures.append((project, str(error)))
    return render_template(request, "projects.html", overviews=overviews, failures=failures)


@router.get("/projects/{project_key}")
def show_overview(request: Request, project: ProjectParameter) -> Response:
    overview = load_overview(project)
    return render_template(
        request,
        "overview.html",
        page=build_overview_page(overview),
        project=project,
        overview=overview,
        calendar=build_overview_calendar(overview),
        describe_campaign_state=describe_campaign_state,
    )


@router.get("/projects/{project_key}/customers")
def show_customer_base(request: Request, project: ProjectParameter) -> Response:
    return render_template(request, "customers.html", page=build_customers_page(project), project=project)
