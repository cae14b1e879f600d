"""Two servers in one FastAPI app, with no lifespan wiring."""

import contextlib
import sys

from fastapi import FastAPI

from ferrule import Context, Server


def make(name):
    @contextlib.asynccontextmanager
    async def lifespan():
        print(f"{name} began", file=sys.stderr)
        yield name
        print(f"{name} ended", file=sys.stderr)

    server = Server(name, lifespan=lifespan)

    @server.tool
    def which(ctx: Context) -> str:
        return ctx.state

    return server


app = FastAPI()
app.mount("/orders", make("orders").asgi())
app.mount("/stock", make("stock").asgi("/", allowed_hosts=["*.example.test"]))
proxied = FastAPI(root_path="/api")
proxied.mount("/orders", make("proxied").asgi())
alone = make("alone").asgi()
