"""A FastAPI app that tells what it was sent."""

from typing import Annotated

from fastapi import FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

app = FastAPI()


class Line(BaseModel):
    amount: int
    note: str | None = None


@app.get("/invoices/{number}", operation_id="查询发票")
def invoice(
    number: str,
    request: Request,
    tags: Annotated[list[str] | None, Query()] = None,
    x_trace: Annotated[str | None, Header()] = None,
    authorization: Annotated[str | None, Header()] = None,
):
    """Get one invoice."""
    if number == "missing":
        raise HTTPException(404, "No such invoice")
    if number == "moved":
        return RedirectResponse("/invoices/1")
    if number == "huge":
        return "x" * 100_000
    return {
        "number": number,
        "tags": tags,
        "headers": dict(request.headers),
        "query": request.url.query,
    }


@app.post("/invoices", operation_id="createInvoice")
def create(lines: list[Line]):
    """Make an invoice."""
    return sum(line.amount for line in lines)


@app.delete("/invoices/{number}")
def delete(number: str):
    """Delete an invoice."""
