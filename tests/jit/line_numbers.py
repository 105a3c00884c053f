"""A pytest plugin that makes a failed bounds check name its line, which numba's own does not."""

from numba.core import cgutils, lowering

_lower_instruction = lowering.Lower.lower_inst
_line = ""


def lower_instruction(self, instruction):
    global _line
    outer, _line = _line, f"{instruction.loc.filename}:{instruction.loc.line}"
    try:
        return _lower_instruction(self, instruction)
    finally:
        _line = outer


def check_bounds(context, builder, index, length, axis=None):
    below = builder.icmp_signed("<", index, index.type(0))
    with cgutils.if_unlikely(builder, builder.or_(below, builder.icmp_signed(">=", index, length))):
        context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds at {_line}",))


lowering.Lower.lower_inst = lower_instruction
cgutils.do_boundscheck = check_bounds
