"""Stand-ins for Slack and Discord that answer at once, each with a person who types into it."""

import hashlib
import hmac
import itertools
import json
import queue
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fake import answering
from service import Server
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

IDS = itertools.count(1000)
WORKSPACE, CHANNEL, BOT, USER = "1", "2", "3", "4"


class Platform:
    def __init__(self) -> None:
        self.settings = ""
        # The first message of the latest thread.
        self.root = ""
        self.posted: queue.Queue[str] = queue.Queue()

    def configure(self, name: str, url: str, more: str = "") -> None:
        lists = f"workspaces = ['{WORKSPACE}']\nchannels = ['{CHANNEL}']\nresponders = ['{USER}']"
        self.settings = f"[{name}]\n{lists}\nbot_token = 'token'\napi_url = '{url}'\n{more}\n"

    def shows(self, text: str) -> str:
        """Waits for the next message with this text."""
        while text not in (message := self.posted.get(timeout=60)):
            pass
        return message

    def command(self, server: Server, text: str, user: str = USER) -> None:
        raise NotImplementedError

    def mention(self, server: Server, text: str) -> None:
        raise NotImplementedError

    def click(self, server: Server, button: str) -> None:
        raise NotImplementedError


class Slack(Platform):
    """By signed HTTP."""

    @contextmanager
    def running(self) -> Iterator["Slack"]:
        with answering(self.answer) as self.url:
            self.configure("slack", self.url, "signing_secret = 'secret'")
            yield self

    def answer(self, path: str, _: dict[str, str], body: bytes) -> str:
        stamp = str(next(IDS))
        if path.startswith("/chat."):
            form = dict(parse_qsl(body.decode()))
            if path == "/chat.postMessage" and "thread_ts" not in form:
                self.root = stamp
            self.posted.put(str(form))
        return json.dumps({"ok": True, "ts": stamp, "upload_url": f"{self.url}/upload"})

    def send(self, server: Server, body: str) -> bytes:
        now = str(int(time.time()))
        signature = hmac.new(b"secret", f"v0:{now}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {"x-slack-request-timestamp": now, "x-slack-signature": f"v0={signature}"}
        request = urllib.request.Request(f"http://{server.address}/api/slack", body.encode(), headers)
        with urllib.request.urlopen(request) as reply:
            return bytes(reply.read())

    def command(self, server: Server, text: str, user: str = USER) -> None:
        form = {"command": "/coroner", "text": text, "team_id": WORKSPACE, "channel_id": CHANNEL}
        said = self.send(server, urlencode(form | {"user_id": user, "trigger_id": next(IDS)}))
        if b"Investigating" not in said:
            raise RuntimeError(said)

    def mention(self, server: Server, text: str) -> None:
        event = {"type": "app_mention", "user": USER, "channel": CHANNEL, "text": f"<@{BOT}> {text}"}
        event |= {"ts": str(next(IDS)), "thread_ts": self.root}
        outer = {"type": "event_callback", "team_id": WORKSPACE, "authorizations": [{"user_id": BOT}]}
        self.send(server, json.dumps(outer | {"event": event}))

    def click(self, server: Server, button: str) -> None:
        where = {"team": {"id": WORKSPACE}, "channel": {"id": CHANNEL}, "user": {"id": USER}}
        click = {"type": "block_actions", "actions": [{"action_id": button}], "trigger_id": str(next(IDS))}
        self.send(server, urlencode({"payload": json.dumps(where | click)}))


def account(name: str) -> dict[str, Any]:
    return {"id": name, "username": "simulated", "discriminator": "0", "avatar": None, "bot": name == BOT}


def message(author: str, place: str, text: str = "") -> dict[str, Any]:
    empty = {name: list[str]() for name in ("mentions", "mention_roles", "attachments", "embeds")}
    flags = {"tts": False, "mention_everyone": False, "pinned": False, "type": 0}
    where = {"id": str(next(IDS)), "channel_id": place, "guild_id": WORKSPACE}
    return {
        **where,
        "author": account(author),
        "content": text,
        "timestamp": "2026-06-08T14:00:00Z",
        **empty,
        **flags,
    }


class Discord(Platform):
    """By the gateway."""

    @contextmanager
    def running(self) -> Iterator["Discord"]:
        self.joined = threading.Event()
        with serve(self.converse, "127.0.0.1", 0) as gateway, answering(self.answer) as url:
            threading.Thread(target=gateway.serve_forever, daemon=True).start()
            self.gateway = f"ws://127.0.0.1:{gateway.socket.getsockname()[1]}"
            self.configure("discord", url)
            yield self

    def converse(self, socket: ServerConnection) -> None:
        self.socket = socket
        socket.send(json.dumps({"op": 10, "d": {"heartbeat_interval": 41_250}}))
        ready = {"v": 10, "user": account(BOT), "guilds": [], "session_id": "s"}
        ready |= {"application": {"id": BOT, "flags": 0}, "resume_gateway_url": self.gateway}
        with suppress(ConnectionClosed):
            for frame in socket:
                if json.loads(frame)["op"] == 1:
                    socket.send(json.dumps({"op": 11}))
                else:
                    self.dispatch("READY", ready)
                    self.joined.set()

    def dispatch(self, event: str, data: dict[str, Any]) -> None:
        self.socket.send(json.dumps({"op": 0, "t": event, "s": next(IDS), "d": data}))

    def answer(self, path: str, _: dict[str, str], body: bytes) -> str:
        match path.split("/")[3:]:
            case ["users", _]:
                return json.dumps(account(BOT))
            case ["oauth2", *_]:
                texts = dict.fromkeys(("name", "description", "verify_key"), "")
                return json.dumps({"id": BOT, "bot_public": False, "bot_require_code_grant": False, **texts})
            case ["gateway"]:
                return json.dumps({"url": self.gateway})
            case ["applications", *_]:
                return "[]"
            case ["channels", _, "messages", first, "threads"]:
                self.root = first
                return json.dumps({"id": first, "guild_id": WORKSPACE, "type": 11, "name": "thread"})
            case ["channels", place, "messages", *_]:
                self.posted.put(body.decode(errors="replace"))
                return json.dumps(message(BOT, place))
        return ""

    def interact(self, kind: int, user: str, fields: dict[str, Any]) -> None:
        self.joined.wait(10)
        member = {"user": account(user), "roles": [], "deaf": False, "mute": False, "flags": 0}
        where = {"id": str(next(IDS)), "application_id": BOT, "guild_id": WORKSPACE, "channel_id": CHANNEL}
        rest = {"token": "t", "version": 1, "locale": "en-US", "entitlements": [], "attachment_size_limit": 1}
        self.dispatch("INTERACTION_CREATE", {**where, "type": kind, "member": member, **rest, **fields})

    def command(self, server: Server, text: str, user: str = USER) -> None:
        name, rest = text.split(" ", 1)
        typed = {"name": name, "type": 1, "options": [{"name": "description", "type": 3, "value": rest}]}
        self.interact(2, user, {"data": {"id": "1", "name": "coroner", "type": 1, "options": [typed]}})

    def mention(self, server: Server, text: str) -> None:
        self.dispatch("MESSAGE_CREATE", message(USER, self.root, f"<@{BOT}> {text}"))

    def click(self, server: Server, button: str) -> None:
        data = {"custom_id": button, "component_type": 2}
        self.interact(3, USER, {"data": data, "message": message(BOT, CHANNEL)})
