"""The trigger form and the Report tab in Chromium, which must be on the PATH."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from devtools.airflow_client import poll
from tests.airflow.project import HOSTILE, ROWS, report_of, tries

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    assert program, "Install Chromium to run the browser tests, such as with `apt install chromium`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def log_in(chromium, project):
    with chromium.new_context(viewport={"width": 1500, "height": 1000}) as context:
        context.set_default_timeout(120_000)

        def page_of(user):
            page = context.new_page()
            page.goto(project.stack.url)
            page.fill("[name=username]", user)
            page.fill(
                "[name=password]", json.loads((project.stack.home / "passwords.json").read_text())[user]
            )
            page.click("[type=submit]")
            page.wait_for_selector("a[href='/dags']")
            return page

        yield page_of


def open_tab(page, project, run):
    page.goto(f"{project.stack.url}/dags/{run.dag_id}/runs/{run.run_id}")
    page.get_by_role("link", name="Report").click()
    return page.frame_locator("iframe")


def test_the_form_starts_a_run_and_keeps_a_large_id(project, log_in):
    project.stack.api.unpause("plain")
    page = log_in("admin")
    page.goto(f"{project.stack.url}/dags/plain")
    page.get_by_role("button", name="Trigger").click()
    page.fill("#element_to_id", "1234567890123456789")
    page.get_by_role("spinbutton").fill("3")
    page.keyboard.press("Tab")
    page.get_by_role("dialog").get_by_role("button", name="Trigger", exact=True).click()
    [run] = poll(lambda: project.stack.api.runs("plain"), "the run", 60)
    assert run.wait() == "success"
    plan = run.xcom("plan", "plan")
    assert (plan["options"]["to_id"], len(plan["partitions"])) == ("1234567890123456789", 3)


def test_the_tab_follows_a_run_and_its_button_re_runs_what_failed(project, log_in):
    project.gate.write_text("wait")
    run = project.stack.api.trigger("gated")
    page = log_in("admin")
    tab = open_tab(page, project, run)
    expect(tab.locator("h1")).to_have_text("Running: 3 of 4 partitions done.")
    expect(tab.locator("dl")).to_contain_text("left, at this pace")

    project.gate.write_text("raise OSError('The gate is shut.')")
    expect(tab.locator(".verdict.not-reconciled")).to_be_visible()
    expect(tab.locator("h1")).to_contain_text("The gate is shut.")
    tab.locator(".strip .failed").click()
    expect(page).to_have_url(re.compile("/tasks/partition/mapped/2$"))
    expect(page.get_by_text("The gate is shut.").first).to_be_visible()

    project.gate.unlink()
    page.go_back()
    tab.get_by_role("button", name="Re-run failed partitions").click()
    expect(tab.locator(".verdict.reconciled")).to_be_visible()
    expect(tab.locator("tbody")).to_contain_text(str(ROWS))
    assert {task for task, count in tries(run).items() if count == 2} == {"partition[2]", "validate"}


def test_a_viewer_sees_data_as_text_and_may_download_but_not_re_run(project, log_in):
    run = project.run("strict", "failed")
    page = log_in("reader")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    tab = open_tab(page, project, run)
    expect(tab.locator("table").last).to_contain_text(HOSTILE)
    expect(tab.locator("img")).to_have_count(0)
    with page.expect_download() as download:
        tab.get_by_text("Download all").click()
    assert len(download.value.path().read_text().splitlines()) == report_of(run)["rejected"]
    tab.get_by_role("button").click()
    expect(tab.get_by_role("alert")).to_contain_text("you may not clear runs of this DAG")
    assert [url for url in requests if url.startswith("http") and not url.startswith(project.stack.url)] == []


def test_the_tab_takes_airflow_s_theme(project, log_in):
    page = log_in("admin")
    body = open_tab(page, project, project.run("leader")).locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    page.evaluate("localStorage.theme = 'dark'")
    page.reload()
    expect(body).to_have_css("background-color", "rgb(13, 21, 38)")
