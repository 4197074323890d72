builtin.module {
  func.func @cubes(%w: !array.nd<f32[s0]> {array.port = #array.port<name = w>} loc(unknown), %x: !array.nd<f32[s1, s0]> {array.port = #array.port<name = x>} loc(unknown)) -> !array.nd<f32[s0]> attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 4, s1 = 3]>, array.target = #array.target<faults = "decode_f16.u16 encode_f16.f32">, array.assumes = #array.conditions<[s0 >= 1, s1 >= 1, s0 * s1 < 32769, s0 < 1073741824, s1 < 1073741824, s0 * s1 < 1073741824, s1 < 65, s0 - 3 * (s0 floordiv 4) < 1073741824]>} {
    %0 = kernel.alloc : f32[s0] loc("saved_functions.py":34:0)
    kernel.launch [i0 < s0 - 3 * (s0 floordiv 4)] group 1 strategy columns {
      kernel.if [i0 < (s0 floordiv 4)] {
        %1 = kernel.load %w at 4 * i0 aligned : f32[4] loc("saved_functions.py":34:0)
        %2 = array.constant 0.0 : f32[4] loc("saved_functions.py":34:0)
        %3 = kernel.for [k2 < ((s1 + 255) floordiv 256)] %2 : f32[4] (%4: f32[4]) {
          %5 = kernel.for [k3 < ((min(256, s1 - 256 * k2) + 15) floordiv 16)] %2 : f32[4] (%6: f32[4]) {
            %7 = kernel.for [k4 < min(16, min(256, s1 - 256 * k2) - 16 * k3)] %2 : f32[4] (%8: f32[4]) {
              %9 = kernel.load %x at 4 * i0 + 256 * k2 * s0 + 16 * k3 * s0 + k4 * s0 : f32[4] loc("saved_functions.py":34:0)
              %10 = array.multiply %1, %9 : f32[4] loc("saved_functions.py":34:0)
              %11 = array.multiply %10, %10 : f32[4] loc("saved_functions.py":34:0)
              %12 = array.constant 3.0 : f32[4] loc("saved_functions.py":34:0)
              %13 = array.multiply %12, %11 : f32[4] loc("saved_functions.py":34:0)
              %14 = array.multiply %13, %9 : f32[4] loc("saved_functions.py":34:0)
              %15 = array.add %8, %14 : f32[4] loc("saved_functions.py":34:0)
              array.yield %15 loc("saved_functions.py":34:0)
            } loc("saved_functions.py":34:0)
            %16 = array.add %6, %7 : f32[4] loc("saved_functions.py":34:0)
            array.yield %16 loc("saved_functions.py":34:0)
          } loc("saved_functions.py":34:0)
          %17 = array.add %4, %5 : f32[4] loc("saved_functions.py":34:0)
          array.yield %17 loc("saved_functions.py":34:0)
        } loc("saved_functions.py":34:0)
        kernel.store %3, %0 at 4 * i0 aligned loc("saved_functions.py":34:0)
      } {
        %18 = kernel.load %w at 3 * (s0 floordiv 4) + i0 : f32 loc("saved_functions.py":34:0)
        %19 = array.constant 3.0 : f32 loc("saved_functions.py":34:0)
        %20 = array.constant 0.0 : f32 loc("saved_functions.py":34:0)
        %21 = kernel.for [k5 < ((s1 + 255) floordiv 256)] %20 : f32 (%22: f32) {
          %23 = kernel.for [k6 < ((min(256, s1 - 256 * k5) + 15) floordiv 16)] %20 : f32 (%24: f32) {
            %25 = kernel.for [k7 < min(16, min(256, s1 - 256 * k5) - 16 * k6)] %20 : f32 (%26: f32) {
              %27 = kernel.load %x at 3 * (s0 floordiv 4) + i0 + 256 * k5 * s0 + 16 * k6 * s0 + k7 * s0 : f32 loc("saved_functions.py":34:0)
              %28 = array.multiply %18, %27 : f32 loc("saved_functions.py":34:0)
              %29 = array.multiply %28, %28 : f32 loc("saved_functions.py":34:0)
              %30 = array.multiply %19, %29 : f32 loc("saved_functions.py":34:0)
              %31 = array.multiply %30, %27 : f32 loc("saved_functions.py":34:0)
              %32 = array.add %26, %31 : f32 loc("saved_functions.py":34:0)
              array.yield %32 loc("saved_functions.py":34:0)
            } loc("saved_functions.py":34:0)
            %33 = array.add %24, %25 : f32 loc("saved_functions.py":34:0)
            array.yield %33 loc("saved_functions.py":34:0)
          } loc("saved_functions.py":34:0)
          %34 = array.add %22, %23 : f32 loc("saved_functions.py":34:0)
          array.yield %34 loc("saved_functions.py":34:0)
        } loc("saved_functions.py":34:0)
        kernel.store %21, %0 at 3 * (s0 floordiv 4) + i0 loc("saved_functions.py":34:0)
      } loc("saved_functions.py":34:0)
    } loc("saved_functions.py":34:0)
    func.return %0 : !array.nd<f32[s0]> loc("saved_functions.py":33:0)
  } loc("saved_functions.py":33:0)
} loc(unknown)
