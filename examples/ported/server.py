from ferrule import Context, Server, ToolError

server = Server("stock")
STOCK = {"tea": 12}


@server.tool(annotations={"readOnlyHint": True})
async def count(product: str, ctx: Context) -> int:
    """Count the boxes of a product in the warehouse.

    Args:
        product: The product's name, such as tea.
    """
    await ctx.info(f"Counting {product}")
    if product not in STOCK:
        raise ToolError(f"There is no product {product!r}.")
    return STOCK[product]
