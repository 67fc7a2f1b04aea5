"""A real Chromium, driven through its DevTools pipe."""

import base64
import itertools
import json
import os
import subprocess
import time
from contextlib import contextmanager

_FLAGS = "--headless --no-sandbox --disable-gpu --disable-background-networking --remote-debugging-pipe"


class Browser:
    def __init__(self, commands, replies):
        self._commands, self._replies, self._ids, self._session = commands, replies, itertools.count(1), {}
        #: Exceptions in the page, and what its security policy blocked.
        self.errors = []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        self._call("Runtime.enable")
        self._call("Log.enable")

    def open(self, url, width=960, height=600):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self._call("Page.navigate", url=url)

    def value(self, expression):
        return self._call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not self.value(condition):
            assert time.monotonic() < deadline, f"Never true: {condition}. {self.errors}"
            time.sleep(0.05)

    def click(self, selector):
        """With the mouse, in the middle of the element."""
        box = self.value(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self._call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def screenshot(self):
        return base64.b64decode(self._call("Page.captureScreenshot", captureBeyondViewport=True)["data"])

    def _call(self, method, **params):
        number = next(self._ids)
        self._commands.write(json.dumps({"id": number, "method": method, "params": params, **self._session}).encode())
        self._commands.write(b"\0")
        self._commands.flush()
        while True:
            message = json.loads(b"".join(iter(lambda: self._replies.read(1) or b"\0", b"\0")))
            if message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
                self.errors.append(message["params"])
            if message.get("id") == number:
                return message["result"]


@contextmanager
def browser(profile):
    """It can reach nothing but this machine."""
    flags = [*_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={profile}"]
    command = ["sh", "-c", f'exec chromium "$@" 3<&0 4>&1 >{os.devnull} 2>&1', "sh", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process.stdin, process.stdout)
        finally:
            process.terminate()
