"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 120
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    # Its sandbox does not start as root, nor in most containers, and it only opens pages that the test wrote.
    "--no-sandbox",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def find_chromium() -> str | None:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    """One tab. `faults` gathers what a report must never cause: exceptions, errors, dialogs and requests."""

    def __init__(self, program: str, profile: Path) -> None:
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.faults: list[Any] = []
        self._pending = b""
        self._count = 0
        self._session: dict[str, str] = {}
        self._url = ""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1360, height=800, deviceScaleFactor=1, mobile=False)

    def close(self) -> None:
        self._session = {}
        self._send("Browser.close", {})
        self._process.communicate(timeout=PATIENCE_SECONDS)

    def _send(self, method: str, parameters: dict[str, Any]) -> None:
        self._count += 1
        message = {"id": self._count, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._pending:
            is_ready = select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0]
            if not (chunk := is_ready and self._process.stdout.read(1 << 20)):
                raise RuntimeError(f"Chromium does not answer; the faults so far: {self.faults}")
            self._pending += chunk
        text, self._pending = self._pending.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method")
        if event in ("Runtime.exceptionThrown", "Page.javascriptDialogOpening", "Log.entryAdded") or (
            event == "Network.requestWillBeSent" and message["params"]["request"]["url"] != self._url
        ):
            self.faults.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        self._send(method, parameters)
        while (message := self._receive()).get("id") != self._count:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, page: Path) -> None:
        self._url = page.as_uri()
        self.call("Page.navigate", url=self._url)
        while self.evaluate("[location.href, document.readyState]") != [self._url, "complete"]:
            pass
        self._settle()

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise AssertionError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def _settle(self) -> None:
        self.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
        )

    def each(self, selector: str, expression: str) -> list[Any]:
        """The value of `expression` for each `element` that matches."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((element) => {expression})")

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "element.textContent")

    def point(self, selector: str, text: str = "") -> dict[str, float]:
        """Moves the mouse to the first match that holds `text`."""
        place = self.evaluate(f"""(() => {{
            const element = [...document.querySelectorAll({json.dumps(selector)})]
                .find((element) => element.textContent.includes({json.dumps(text)}));
            element.scrollIntoView({{block: "nearest"}});
            const box = element.getClientRects()[0];
            return {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})()""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        self._settle()
        return place

    def click(self, selector: str, text: str = "") -> None:
        place = self.point(selector, text)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        self._settle()

    def press(self, key: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)
        self._settle()

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)
        self._settle()

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
