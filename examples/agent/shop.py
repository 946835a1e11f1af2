"""A shop's two tools. The application runs them, and armrag never does."""

TOOLS = {
    "find_order": {
        "description": "Find a customer's latest order.",
        "schema": {
            "type": "object",
            "properties": {"customer": {"type": "string"}},
            "required": ["customer"],
        },
    },
    "track_parcel": {
        "description": "Say where an order's parcel is.",
        "schema": {
            "type": "object",
            "properties": {"order": {"type": "string"}},
            "required": ["order"],
        },
    },
}
QUESTIONS = ("Where is Ada's latest order?", "Where is Grace's latest order?")
MOST_STEPS = 6


def run(name: str, arguments: dict) -> str:
    """A tool's result."""
    if name == "find_order":
        return {"Ada": "A-17", "Grace": "G-42"}.get(arguments.get("customer"), "No such customer.")
    return f"Order {arguments.get('order')} is at the Leeds depot."
