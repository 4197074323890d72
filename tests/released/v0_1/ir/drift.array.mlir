builtin.module {
  func.func @drift(%x: !array.nd<f64[s0]> {array.port = #array.port<name = x>} loc(unknown)) -> !array.nd<f64[s0]> attributes {array.options = #array.options<fp64 = emulate, working_float = f64, explicit = true>, array.sizes = #array.bindings<[s0 = 12]>, array.target = #array.target<name = "apple-m", max_group = 256, fma = true>} {
    %0 = array.constant 9.313225746154785e-10 : f64[s0] loc("saved_functions.py":42:0)
    %1 = array.add %x, %0 : f64[s0] loc("saved_functions.py":42:0)
    %2 = array.subtract %1, %x : f64[s0] loc("saved_functions.py":42:0)
    func.return %2 : !array.nd<f64[s0]> loc("saved_functions.py":41:0)
  } loc("saved_functions.py":41:0)
} loc(unknown)
