"""A scripted stand-in for a model service, for docs/tutorial.md.

It speaks OpenAI's Chat Completions format and ignores what it is asked:
the reply depends only on how many replies the conversation already has,
except that it says "done" to the finish check.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

PORT = 8765

# Each reply is a text, and the name and arguments of a tool call if it makes one.
REPLIES = [
    ("I'll run the check to see what fails.", "bash", {"command": "python3 -B check.py"}),
    ("The mean is too low. I'll read the code.", "read", {"path": "stats.py"}),
    ("The sum skips the first number.", "edit", {"path": "stats.py", "old": "numbers[1:]", "new": "numbers"}),
    ("Now I'll run the check again.", "bash", {"command": "python3 -B check.py"}),
    ("mean() skipped the first number. I fixed that, and the check passes.", None, None),
    ("I'll add a docstring.", "edit",
     {"path": "stats.py", "old": "    return", "new": '    """Return the arithmetic mean."""\n    return'}),
    ("mean() now has a docstring.", None, None),
]
LAST = ("The script has no more replies.", None, None)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        text, tool, arguments = REPLIES[turn] if turn < len(REPLIES) else LAST
        if "Before this run ends" in json.dumps(request["messages"][-1]):
            text, tool = "done", None
        message = {"role": "assistant", "content": text}
        if tool:
            function = {"name": tool, "arguments": json.dumps(arguments)}
            message["tool_calls"] = [{"id": f"call_{turn}", "type": "function", "function": function}]
        self.reply({
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        })

    def do_GET(self):
        self.reply({"data": [{"id": "tutorial"}]})

    def reply(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
