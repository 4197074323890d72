builtin.module {
  func.func @weighted(%x: !array.nd<f32[s0, 4]> {array.port = #array.port<name = x, order = [1, 0]>} loc(unknown), %captured1: !array.nd<f32[4]> {array.port = #array.port<name = captured1, data = "000000400000803f0000a0c0000080c0">} loc(unknown)) -> !array.nd<bf16[s0, 4]> attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 6]>, array.target = #array.target<faults = "decode_f16.u16 encode_f16.f32">} {
    %0 = array.broadcast %captured1 : f32[s0, 4] loc("saved_functions.py":55:0)
    %1 = array.multiply %x, %0 : f32[s0, 4] loc("saved_functions.py":55:0)
    %2 = array.cast %1 : bf16[s0, 4] loc("saved_functions.py":55:0)
    func.return %2 : !array.nd<bf16[s0, 4]> loc("saved_functions.py":54:0)
  } loc("saved_functions.py":54:0)
} loc(unknown)
