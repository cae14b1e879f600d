"""`ferrule inspect` in Chromium: how long a step takes, and how much memory both hold."""

import contextlib
import shutil
import subprocess
import threading
import time
import urllib.request

import psutil
from playwright.sync_api import sync_playwright

from benchmarks import harness

_FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_PATIENCE_MS = 120_000
# The page keeps the time, so that the way to and from Playwright does not count.
_STEP = """async ([action, condition, patience]) => {
  const $ = (selector) => document.querySelector(selector);
  const type = (input, text) => {
    input.value = text;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const began = performance.now();
  eval(action);
  do {
    await new Promise(requestAnimationFrame);
    if (performance.now() - began > patience) throw new Error(`Never true: ${condition}`);
  } while (!eval(condition));
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - began;
}"""

_browsers = []


@contextlib.contextmanager
def _chromium():
    """Playwright can run only once in a thread, so contenders share the first one's browser."""
    if _browsers:
        yield _browsers[0]
        return
    path = shutil.which("chromium")
    if not path:
        raise SystemExit("The suite `inspector` needs chromium on the PATH.")
    with sync_playwright() as playwright:
        _browsers.append(playwright.chromium.launch(executable_path=path, args=_FLAGS))
        try:
            yield _browsers[0]
        finally:
            _browsers.pop().close()


@contextlib.contextmanager
def inspecting(target):
    """Start the inspector, and open its page."""
    argv = [*harness.FERRULE, "inspect", target, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": harness.SCRATCH}
    with _chromium() as browser, browser.new_context(locale="en-US") as context:
        page = context.new_page()
        began = time.perf_counter()
        with harness.started(argv, **pipes) as process:
            link = process.stdout.readline().decode().strip()
            if not link:
                raise harness.StartError(f"{argv} did not start")
            page.goto(link)
            try:
                yield Inspector(page, process.pid, began)
            finally:
                process.terminate()  # It then ends its own server.
                process.wait(30)


class Inspector:
    """A page, and the process that serves it. `began` is when that was started."""

    def __init__(self, page, pid, began):
        self.page = page
        self.began = began
        self._process = psutil.Process(pid)
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("Performance.enable")

    def step(self, action, condition):
        """The milliseconds from some JavaScript until the page has painted what it should."""
        self.page.wait_for_function("window.did_handshake")
        return self.page.evaluate(_STEP, [action, condition, _PATIENCE_MS])

    def reload(self, condition):
        """The milliseconds to load the page afresh."""
        began = time.perf_counter()
        self.page.reload(wait_until="commit")
        self.step("", condition)
        return (time.perf_counter() - began) * 1e3

    def settle(self):
        """Wait until the inspector is idle, so that its background work harms no other turn."""
        deadline = time.monotonic() + _PATIENCE_MS / 1e3
        while self._process.cpu_percent(0.2) > 20 and time.monotonic() < deadline:
            pass

    def memory(self):
        """The inspector's resident memory, and what the page holds after a collection."""
        self._devtools.send("HeapProfiler.collectGarbage")
        found = self._devtools.send("Performance.getMetrics")["metrics"]
        metrics = {one["name"]: one["value"] for one in found}
        return {
            "inspector MiB": self._process.memory_info().rss / 2**20,
            "page heap MiB": metrics["JSHeapUsedSize"] / 2**20,
            "DOM nodes": metrics["Nodes"],
        }

    def measure(self, steps):
        """The figures of `steps()`, with memory and the longest wait for a small file meanwhile."""
        waits, is_done = [], threading.Event()
        address = f"{self.page.url.partition('#')[0]}static/icon.svg"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask():
            while not waits or not is_done.wait(0.05):
                began = time.perf_counter()
                opener.open(address, timeout=_PATIENCE_MS / 1e3).close()
                waits.append((time.perf_counter() - began) * 1e3)

        asking = threading.Thread(target=ask)
        asking.start()
        try:
            figures = steps()
            self.settle()
        finally:
            is_done.set()
            asking.join()
        return figures | {"longest stall ms": max(waits)} | self.memory()
