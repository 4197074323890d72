builtin.module {
  func.func @waves(%z: !array.nd<c64[s0, s0]> {array.port = #array.port<name = z>} loc(unknown), %phase: !array.nd<i8[s0]> {array.port = #array.port<name = phase>} loc(unknown)) -> (!array.nd<c64[s0, s0]>, !array.nd<c64[s0]>) attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 8]>, array.target = #array.target<name = "apple-m", max_group = 256, fma = true>} {
    %0 = array.conjugate %z : c64[s0, s0] loc("model.py":31:0)
    %1 = array.view %z at [d1, d0] : c64[s0, s0] loc("model.py":31:0)
    %2 = array.multiply %0, %1 : c64[s0, s0] loc("model.py":31:0)
    %3 = array.cast %phase : c64[s0] loc("model.py":31:0)
    %4 = array.broadcast %3 : c64[s0, s0] loc("model.py":31:0)
    %5 = array.add %2, %4 : c64[s0, s0] loc("model.py":31:0)
    %6 = array.reduce add %z axes [0] : c64[s0] loc("model.py":31:0)
    func.return %5, %6 : !array.nd<c64[s0, s0]>, !array.nd<c64[s0]> loc("model.py":30:0)
  } loc("model.py":30:0)
} loc(unknown)
