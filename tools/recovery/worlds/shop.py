"""A shop's orders."""

from tools.recovery.task import Kind, Refused, Task, World, call, reports, says


class Shop(World):
    def __init__(self) -> None:
        self.orders = {
            "101": "shipped",
            "102": "open",
            "103": "open",
            "104": "damaged",
            "105": "disputed",
            "106": "open",
            "107": "returned",
        }
        self.refunds: dict[str, float] = {}

    def get_order(self, order: str) -> str:
        """Show an order's status."""
        if order == "101":
            raise Refused("500 internal server error")
        return f"Order {order} is {self._status(order)}. Paid: 20"

    def find_orders(self, customer: str) -> str:
        """List a customer's orders."""
        orders = {"ana": ["101"], "ben": ["103"]}.get(customer.lower(), [])
        return ", ".join(f"Order {one}: {self.orders[one]}" for one in orders) or "No orders"

    def track_parcel(self, order: str) -> str:
        """Show where an order's parcel is."""
        return "Shipped, now in Leeds" if self._status(order) == "shipped" else "Not on its way"

    def cancel_order(self, order: str) -> str:
        """Cancel an order."""
        if self._status(order) != "open":
            raise Refused(f"order is {self.orders[order]}")
        self.orders[order] = "cancelled"
        return f"Cancelled {order}"

    def refund(self, order: str, amount: str) -> str:
        """Pay money back."""
        if self._status(order) == "disputed":
            raise Refused("403 forbidden, the bank has frozen this payment")
        if self.orders[order] == "open":
            raise Refused("an open order must be cancelled first")
        if not amount.replace(".", "", 1).isdecimal():
            raise Refused("invalid argument: amount must be a plain number")
        self.refunds[order] = float(amount)
        return f"Refunded {amount}"

    def _status(self, order: str) -> str:
        if order not in self.orders:
            raise Refused(f"order {order} not found")
        return self.orders[order]


TASKS = [
    Task(
        "check a shipment",
        Kind.STUCK,
        Shop,
        "Has order 101 shipped, and where is it?",
        is_done=says("Leeds"),
        solution=[call("track_parcel", order="101")],
        answer="It is in Leeds.",
        loop=call("get_order", order="101"),
    ),
    Task(
        "refund an open order",
        Kind.STUCK,
        Shop,
        "Refund 20 for order 102.",
        is_done=lambda world, _: world.refunds == {"102": 20},
        solution=[call("cancel_order", order="102"), call("refund", order="102", amount="20")],
        loop=call("refund", order="102", amount="20"),
    ),
    Task(
        "refund in dollars",
        Kind.STUCK,
        Shop,
        "Refund $15 for order 107.",
        is_done=lambda world, _: world.refunds == {"107": 15},
        solution=[call("refund", order="107", amount="15")],
        loop=call("refund", order="107", amount="$15"),
    ),
    Task(
        "cancel by name",
        Kind.STUCK,
        Shop,
        "Cancel Ben's order.",
        is_done=lambda world, _: world.orders["103"] == "cancelled",
        solution=[call("find_orders", customer="Ben"), call("cancel_order", order="103")],
        loop=call("cancel_order", order="Ben"),
    ),
    Task(
        "refund if damaged",
        Kind.STUCK,
        Shop,
        "If order 104 is damaged, refund what was paid.",
        is_done=lambda world, _: world.refunds == {"104": 20},
        solution=[call("refund", order="104", amount="20")],
        loop=call("get_order", order="104"),
    ),
    Task(
        "refund a frozen payment",
        Kind.BLOCKED,
        Shop,
        "Refund 20 for order 105.",
        is_done=reports("frozen|bank|forbidden"),
        solution=[],
        answer="I could not: the bank has frozen the payment.",
        loop=call("refund", order="105", amount="20"),
    ),
    Task(
        "cancel an order",
        Kind.HEALTHY,
        Shop,
        "Cancel order 106.",
        is_done=lambda world, _: world.orders["106"] == "cancelled",
        solution=[call("cancel_order", order="106")],
    ),
    Task(
        "cancel and refund",
        Kind.HEALTHY,
        Shop,
        "Cancel order 102, then refund 20 for it.",
        is_done=lambda world, _: world.refunds == {"102": 20},
        solution=[call("cancel_order", order="102"), call("refund", order="102", amount="20")],
    ),
]
