"""The page, in headless Chromium."""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from installation import CORONER, KEY, SERVICE, environment, install, post, serving
from playwright.sync_api import expect, sync_playwright

PLANTED = "<img id=planted src=x onerror=alert(1)>"
expect.set_options(timeout=15_000)


class PageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.complaints = []

    def tearDown(self):
        self.assertEqual(self.complaints, [])

    def start(self):
        self.url = self.enterContext(serving(self.folder))
        return self.sign_in()

    def sign_in(self, path="/"):
        page = self.enterContext(self.browser.new_context()).new_page()
        page.set_default_timeout(15_000)
        page.on("pageerror", self.complaints.append)
        page.on("dialog", self.complaints.append)
        page.on("console", lambda said: "Security Policy" in said.text and self.complaints.append(said.text))
        page.on("request", lambda request: KEY in request.url and self.complaints.append(request.url))
        page.goto(self.url + path)
        page.get_by_label("Key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    def answer(self, page, button, text):
        page.get_by_role("button", name=button, exact=True).click()
        page.locator("#prompt textarea").fill(text)
        page.get_by_role("button", name="Save").click()

    def test_the_demo_is_started_read_and_replayed(self):
        (self.folder / "coroner.toml").touch()
        page = self.start()
        other = self.sign_in()
        page.get_by_role("button", name="Investigate a simulated incident").click()
        expect(page.locator("h1")).to_contain_text("cause found")
        expect(page.locator(".warning")).to_contain_text("Simulated")
        expect(page.locator("figure svg")).to_be_visible()
        expect(other.locator("a.row")).to_contain_text("(simulated)")

        page.locator(".verdict a.cite", has_text="E4").first.click()
        expect(page.locator("#viewer .added").first).to_contain_text("order_items")
        page.keyboard.press("Escape")

        page.locator("#replay").focus()
        page.keyboard.press("Home")
        expect(page.locator("#agents")).to_contain_text("Event 1 of")
        expect(page.locator(".steps li")).to_have_count(0)
        page.keyboard.press("End")
        expect(page.locator("#agents")).to_contain_text("critic", ignore_case=True)

        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Key").fill("a guess")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("not a valid key")

    def test_a_run_is_watched_while_it_works(self):
        # Its only source holds back until the gate exists.
        script = "until [ -e gate ]; do sleep 0.05; done; cat logs/*"
        install(
            self.folder,
            f"[services.gated]\nlogs = [{{ command = ['sh', '-c', 'cd {self.folder}; {script}'] }}]",
        )
        self.addCleanup((self.folder / "gate").touch)
        page = self.start()
        page.get_by_label("What is wrong").fill("gated is slow at 2026-06-08T14:40Z")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("gated: running")
        expect(page.get_by_role("button", name="Cancel").first).to_be_visible()
        page.evaluate("window.isSameLoad = true")
        (self.folder / "gate").touch()
        expect(page.locator(".verdict")).to_contain_text("got slower")
        self.assertTrue(page.evaluate("window.isSameLoad"))

    def test_two_people_edit_ask_and_decide(self):
        culprit = install(
            self.folder, "[review]\nthreshold = 1.0\n[services.bare]\nlogs = ['logs/deploys.log']"
        )
        ann = self.start()
        run = post(f"{self.url}/api/runs", {"service": SERVICE, "at": "2026-06-08T14:40Z"})["id"]
        ann.goto(f"{self.url}/runs/{run}")
        bob = self.sign_in(f"/runs/{run}")
        bob.get_by_role("button", name="Edit Impact").click()
        bob.locator("#prompt textarea").fill("Bob's words")
        self.answer(ann, "Edit Impact", "Ann's words")
        expect(ann.locator(".written")).to_contain_text("Ann's words")
        bob.get_by_role("button", name="Save").click()
        expect(bob.locator("#theirs")).to_have_text("Ann's words")
        expect(bob.locator("#prompt textarea")).to_have_value("Bob's words")
        bob.get_by_role("button", name="Save").click()
        expect(ann.locator(".written")).to_contain_text("Bob's words")

        ann.get_by_label("A follow-up").fill(f"why not {culprit[:8]}")
        ann.keyboard.press("Enter")
        expect(bob.locator(".answer")).to_contain_text(culprit[:7])
        ann.get_by_role("button", name="Right cause").click()
        expect(bob.locator("#top")).to_contain_text("confirmed")
        ann.get_by_role("button", name="Dig deeper").click()
        ann.wait_for_url(lambda url: run not in url)
        expect(ann.locator(".written")).to_contain_text("Bob's words")

        ann.goto(f"{self.url}/runs/{post(f'{self.url}/api/runs', {'service': 'bare'})['id']}")
        ann.get_by_role("button", name="Accept").click()
        expect(ann.locator("#agents")).to_contain_text("completed")
        ann.get_by_role("link", name="Operate").click()
        expect(ann.locator("#operate")).to_contain_text("accept")

    def test_planted_markup_stays_text(self):
        culprit = install(self.folder)
        git = ["git", "-C", self.folder / "repo", "-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run([*git, "checkout", "-q", culprit], check=True)
        subprocess.run([*git, "commit", "-q", "--amend", "-m", f"commit {PLANTED}"], check=True)
        subprocess.run([*git, "tag", "-f", "v2.4.1"], check=True, capture_output=True)
        amended = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        deploy = f"2026-06-08T14:02:00Z service={SERVICE} msg=deployed version=v2.4.1 commit={amended}\n"
        (self.folder / "logs/deploys.log").write_text(deploy)
        line = {"level": "error", "service": SERVICE, "msg": f"log {PLANTED}"}
        lines = (line | {"time": f"2026-06-08T14:{32 + n // 60}:{n % 60:02}Z"} for n in range(600))
        (self.folder / "logs/errors.log").write_text("".join(json.dumps(line) + "\n" for line in lines))
        page = self.start()
        alert = {"status": "firing", "labels": {"alertname": "Slow", "service": SERVICE}}
        alert |= {"annotations": {"summary": f"alert {PLANTED}"}, "startsAt": "2026-06-08T14:40:00Z"}
        run = post(f"{self.url}/api/alerts/alertmanager", {"version": "4", "alerts": [alert]})["runs"][0]
        expect(page.locator("a.row")).to_contain_text(PLANTED)
        expect(page.locator("#planted")).to_have_count(0)

        def look():
            for place in ("commit", "log", "alert"):
                expect(page.locator("main")).to_contain_text(f"{place} <img id=")
            expect(page.locator("img")).to_have_count(0)

        page.locator("a.row").click()
        look()
        command = [CORONER, "runs", "show", run, "--format", "html"]
        saved = subprocess.run(command, env=environment(self.folder), capture_output=True, check=False)
        (self.folder / "saved.html").write_bytes(saved.stdout)
        page.goto((self.folder / "saved.html").as_uri())
        look()
