"""The real clients, headless, each with a model of its own."""

import json
import socket
import subprocess

from conftest import ROOT
from scripted_model import ScriptedModel, Turn

PROGRAMS = ROOT / ".tools/clients/node_modules/.bin"


class Driver:
    """One conversation. Each prompt is a new process, which resumes it."""

    def __init__(self, backspool):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "run these tests through scripts/isolated"
        self.home, self.project = backspool.home, backspool.cwd
        self.model, self.id, self.resume = ScriptedModel(), None, None
        self.env = {"PATH": backspool.env["PATH"], "HOME": str(self.home), "SHELL": "/bin/bash"}
        self.configure()
        backspool("install", self.name)

    def write_settings(self, path, text):
        (self.home / path).parent.mkdir(exist_ok=True)
        (self.home / path).write_text(text)

    def run(self, *args):
        options = {"cwd": self.project, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": 90}
        done = subprocess.run([PROGRAMS / self.name, *args], capture_output=True, **options)
        assert done.returncode == 0, done
        return done.stdout

    def say(self, prompt, *script):
        """Returns the last request that the model received."""
        self.model.script[:] = script
        self.id = self.send(prompt)
        self.resume = None
        assert not self.model.script
        return self.model.requests[-1]

    def take_up(self, rewound):
        self.id, self.resume = rewound["resume_id"], rewound["resume_command"].split()[1:]


class Claude(Driver):
    name, full = "claude", 990_000

    def configure(self):
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy"}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        self.env |= {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
        permissions = {"defaultMode": "acceptEdits", "allow": ["Bash", "Write", "Read"]}
        self.write_settings(".claude/settings.json", json.dumps({"permissions": permissions}))

    def send(self, prompt):
        resume = self.resume or (["--resume", self.id] if self.id else [])
        return json.loads(self.run(*resume, "--output-format=json", "-p", prompt))["session_id"]

    def compact(self, then):
        self.say("/compact")
        self.say(then)

    def shell(self, command, **options):
        return Turn(tool="Bash", input={"command": command}, **options)

    def write(self, name, text):
        return Turn(tool="Write", input={"file_path": str(self.project / name), "content": text})

    def todo(self, text):
        return Turn(tool="TaskCreate", input={"subject": text, "description": "As it says"})


class Codex(Driver):
    name, full = "codex", 150_000

    def __init__(self, backspool):
        super().__init__(backspool)
        [listed] = self.call(("hooks/list", {"cwds": [str(self.project)]}, None))
        with (self.home / ".codex/config.toml").open("a") as config:
            for hook in listed["result"]["data"][0]["hooks"]:
                config.write(f'[hooks.state."{hook["key"]}"]\n')
                config.write(f'trusted_hash = "{hook["currentHash"]}"\n')

    def configure(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        settings = f"""
            model = "gpt-5.5"
            model_provider = "scripted"
            model_auto_compact_token_limit = 100000
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            tools.update_plan.enabled = true
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "SCRIPTED_KEY"
        """
        self.write_settings(".codex/config.toml", settings)

    def call(self, *calls):
        """Each call is a method, its parameters, and the notification to wait for, if any."""
        hello = ("initialize", {"clientInfo": {"name": "tests", "version": "1"}}, None)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command, answers = [PROGRAMS / "codex", "app-server"], []
        with subprocess.Popen(command, cwd=self.project, env=self.env, **pipes) as server:
            for method, params, awaited in (hello, *calls):
                request = {"id": method, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                key, value = ("method", awaited) if awaited else ("id", method)
                messages = map(json.loads, server.stdout)
                answers.append(next(one for one in messages if one.get(key) == value))
            server.communicate(timeout=30)
        return answers[1:]

    def send(self, prompt):
        resume = self.resume or (["resume", self.id] if self.id else [])
        printed = self.run("exec", "--json", "--skip-git-repo-check", *resume, prompt)
        return json.loads(printed.splitlines()[0])["thread_id"]

    def compact(self, then):
        """The briefing comes with the next turn of the same process."""
        thread = {"threadId": self.id}
        self.call(
            ("thread/resume", thread, None),
            ("thread/compact/start", thread, "turn/completed"),
            ("turn/start", thread | {"input": [{"type": "text", "text": then}]}, "turn/completed"),
        )

    def shell(self, command, **options):
        return Turn(tool="exec_command", input={"cmd": command}, **options)

    def write(self, name, text):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{text.strip()}\n*** End Patch\n"
        return Turn(tool="apply_patch", input=patch)

    def todo(self, text):
        return Turn(tool="update_plan", input={"plan": [{"step": text, "status": "pending"}]})


class Gemini(Driver):
    name, full = "gemini", 900_000

    def configure(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "dummy"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        self.write_settings(".gemini/settings.json", json.dumps(settings))
        trusted = json.dumps({str(self.project): "TRUST_FOLDER"})
        self.write_settings(".gemini/trustedFolders.json", trusted)

    def send(self, prompt):
        resume = self.resume or (["--resume", self.id] if self.id else [])
        return json.loads(self.run("--yolo", "-o", "json", *resume, "-p", prompt))["session_id"]

    def shell(self, command, **options):
        return Turn(tool="run_shell_command", input={"command": command}, **options)

    def write(self, name, text):
        return Turn(tool="write_file", input={"file_path": name, "content": text})

    def todo(self, text):
        todos = [{"description": text, "status": "pending"}]
        return Turn(tool="write_todos", input={"todos": todos})
