def shop():
    return {"SHOP": "north"}


def sold(trace, reply, state, item):
    return None
