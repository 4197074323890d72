"""The methods of `cw.Array` that the Python array API standard adds to NumPy's."""


class StandardMethods:
    __slots__ = ()
