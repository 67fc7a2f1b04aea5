"""Turns a trace into a table of kernel calls: lowering, simplifying, planning products, and placing in memory."""
