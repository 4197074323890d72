"builtin.module"() ({
  "ocl.kernel"() <{symbol = #array.text<total_k0>, group = #array.int<256>, sizes = #array.int<1>, writes = #array.ints<[2]>}> ({
  ^bb0(%0: !array.nd<f32>, %1: !array.nd<f32[any]>, %2: !array.nd<f32[any]>):
    "ocl.id"() <{variable = #array.text<gid>}> : () -> ()
    "ocl.id"() <{variable = #array.text<lid>}> : () -> ()
    "ocl.let"() <{bindings = #array.bindings<[i0 = (gid floordiv 256)]>}> : () -> ()
    "ocl.let"() <{bindings = #array.bindings<[i1 = gid - 256 * i0]>}> : () -> ()
    %3 = "ocl.constant"() <{value = #array.literal<0.0>}> : () -> !array.nd<f32[4]>
    "ocl.let"() <{bindings = #array.bindings<[i3 = min(16384, n0 - 16384 * i0)]>}> : () -> ()
    "ocl.let"() <{bindings = #array.bindings<[i4 = (i3 floordiv 4)]>}> : () -> ()
    "ocl.let"() <{bindings = #array.bindings<[i5 = ((i4 + 255 - i1) floordiv 1024)]>}> : () -> ()
    %4 = "ocl.for"(%3) <{over = #array.bounds<[j2 < i5]>}> ({
    ^bb0(%5: !array.nd<f32[4]>):
      %6 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * j2>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
      %7 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * j2 + 1024>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
      %8 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * j2 + 2048>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
      %9 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * j2 + 3072>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
      %10 = "ocl.vector"(%0) : (!array.nd<f32>) -> !array.nd<f32[4]>
      %11 = "ocl.operator"(%6, %10) <{symbol = #array.text<"*">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %12 = "ocl.operator"(%5, %11) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %13 = "ocl.operator"(%7, %10) <{symbol = #array.text<"*">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %14 = "ocl.operator"(%12, %13) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %15 = "ocl.operator"(%8, %10) <{symbol = #array.text<"*">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %16 = "ocl.operator"(%14, %15) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %17 = "ocl.operator"(%9, %10) <{symbol = #array.text<"*">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %18 = "ocl.operator"(%16, %17) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      "array.yield"(%18) : (!array.nd<f32[4]>) -> ()
    }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
    "ocl.let"() <{bindings = #array.bindings<[i7 = ((i4 + 255 - i1) floordiv 256)]>}> : () -> ()
    %19 = "ocl.for"(%4) <{over = #array.bounds<[j6 < i7 - 4 * i5]>}> ({
    ^bb0(%20: !array.nd<f32[4]>):
      %21 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * i5 + 1024 * j6>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
      %22 = "ocl.vector"(%0) : (!array.nd<f32>) -> !array.nd<f32[4]>
      %23 = "ocl.operator"(%21, %22) <{symbol = #array.text<"*">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      %24 = "ocl.operator"(%20, %23) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      "array.yield"(%24) : (!array.nd<f32[4]>) -> ()
    }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
    %25 = "ocl.swizzle"(%19) <{pick = #array.ints<[0, 1]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
    %26 = "ocl.swizzle"(%19) <{pick = #array.ints<[2, 3]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
    %27 = "ocl.operator"(%25, %26) <{symbol = #array.text<"+">}> : (!array.nd<f32[2]>, !array.nd<f32[2]>) -> !array.nd<f32[2]>
    %28 = "ocl.swizzle"(%27) <{pick = #array.ints<[0]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
    %29 = "ocl.swizzle"(%27) <{pick = #array.ints<[1]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
    %30 = "ocl.operator"(%28, %29) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
    "ocl.let"() <{bindings = #array.bindings<[i9 = ((i3 + 255 - i1 - 4 * i4) floordiv 256)]>}> : () -> ()
    %31 = "ocl.for"(%30) <{over = #array.bounds<[j8 < i9]>}> ({
    ^bb0(%32: !array.nd<f32>):
      %33 = "ocl.load"(%1) <{at = #array.expr<16384 * i0 + i1 + 4 * i4 + 256 * j8>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %34 = "ocl.operator"(%33, %0) <{symbol = #array.text<"*">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      %35 = "ocl.operator"(%32, %34) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      "array.yield"(%35) : (!array.nd<f32>) -> ()
    }) : (!array.nd<f32>) -> !array.nd<f32>
    %36 = "ocl.local"() <{count = #array.int<256>}> : () -> !array.nd<f32[any]>
    "ocl.store"(%31, %36) <{at = #array.expr<lid>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
    "ocl.barrier"() : () -> ()
    "ocl.if"() <{conditions = #array.conditions<[lid < 16]>}> ({
      %37 = "ocl.load"(%36) <{at = #array.expr<lid>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %38 = "ocl.for"(%37) <{over = #array.bounds<[j10 < 15]>}> ({
      ^bb0(%39: !array.nd<f32>):
        %40 = "ocl.load"(%36) <{at = #array.expr<16 * j10 + lid + 16>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
        %41 = "ocl.operator"(%39, %40) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%41) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      "ocl.store"(%38, %36) <{at = #array.expr<lid>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "ocl.barrier"() : () -> ()
    %42 = "ocl.load"(%36) <{at = #array.expr<0>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
    %43 = "ocl.for"(%42) <{over = #array.bounds<[j11 < 15]>}> ({
    ^bb0(%44: !array.nd<f32>):
      %45 = "ocl.load"(%36) <{at = #array.expr<j11 + 1>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %46 = "ocl.operator"(%44, %45) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      "array.yield"(%46) : (!array.nd<f32>) -> ()
    }) : (!array.nd<f32>) -> !array.nd<f32>
    "ocl.if"() <{conditions = #array.conditions<[i1 < 1]>}> ({
      "ocl.store"(%43, %2) <{at = #array.expr<i0>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "array.yield"() : () -> ()
  }) : () -> ()
  "ocl.kernel"() <{symbol = #array.text<total_k1>, group = #array.int<256>, sizes = #array.int<2>, writes = #array.ints<[1]>}> ({
  ^bb0(%47: !array.nd<f32[any]>, %48: !array.nd<f32[any]>):
    "ocl.id"() <{variable = #array.text<gid>}> : () -> ()
    "ocl.id"() <{variable = #array.text<lid>}> : () -> ()
    %49 = "ocl.constant"() <{value = #array.literal<0.0>}> : () -> !array.nd<f32[4]>
    "ocl.let"() <{bindings = #array.bindings<[i1 = ((n0 + 255 - gid) floordiv 256)]>}> : () -> ()
    "ocl.let"() <{bindings = #array.bindings<[i2 = ((i1 + 255) floordiv 256)]>}> : () -> ()
    %50 = "ocl.for"(%49) <{over = #array.bounds<[j0 < i2]>}> ({
    ^bb0(%51: !array.nd<f32[4]>):
      "ocl.let"() <{bindings = #array.bindings<[i4 = min(256, i1 - 256 * j0)]>}> : () -> ()
      "ocl.let"() <{bindings = #array.bindings<[i5 = ((i4 + 15) floordiv 16)]>}> : () -> ()
      %52 = "ocl.for"(%49) <{over = #array.bounds<[j3 < i5]>}> ({
      ^bb0(%53: !array.nd<f32[4]>):
        "ocl.let"() <{bindings = #array.bindings<[i7 = min(16, i4 - 16 * j3)]>}> : () -> ()
        %54 = "ocl.for"(%49) <{over = #array.bounds<[j6 < i7]>}> ({
        ^bb0(%55: !array.nd<f32[4]>):
          %56 = "ocl.load"(%47) <{at = #array.expr<4 * gid + 262144 * j0 + 16384 * j3 + 1024 * j6>, aligned = #array.flag<true>}> : (!array.nd<f32[any]>) -> !array.nd<f32[4]>
          %57 = "ocl.operator"(%55, %56) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
          "array.yield"(%57) : (!array.nd<f32[4]>) -> ()
        }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
        %58 = "ocl.operator"(%53, %54) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        "array.yield"(%58) : (!array.nd<f32[4]>) -> ()
      }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
      %59 = "ocl.operator"(%51, %52) <{symbol = #array.text<"+">}> : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
      "array.yield"(%59) : (!array.nd<f32[4]>) -> ()
    }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
    %60 = "ocl.swizzle"(%50) <{pick = #array.ints<[0, 1]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
    %61 = "ocl.swizzle"(%50) <{pick = #array.ints<[2, 3]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
    %62 = "ocl.operator"(%60, %61) <{symbol = #array.text<"+">}> : (!array.nd<f32[2]>, !array.nd<f32[2]>) -> !array.nd<f32[2]>
    %63 = "ocl.swizzle"(%62) <{pick = #array.ints<[0]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
    %64 = "ocl.swizzle"(%62) <{pick = #array.ints<[1]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
    %65 = "ocl.operator"(%63, %64) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
    "ocl.let"() <{bindings = #array.bindings<[i9 = ((n1 + 255 - gid - 4 * n0) floordiv 256)]>}> : () -> ()
    %66 = "ocl.for"(%65) <{over = #array.bounds<[j8 < i9]>}> ({
    ^bb0(%67: !array.nd<f32>):
      %68 = "ocl.load"(%47) <{at = #array.expr<gid + 256 * j8 + 4 * n0>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %69 = "ocl.operator"(%67, %68) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      "array.yield"(%69) : (!array.nd<f32>) -> ()
    }) : (!array.nd<f32>) -> !array.nd<f32>
    %70 = "ocl.local"() <{count = #array.int<256>}> : () -> !array.nd<f32[any]>
    "ocl.store"(%66, %70) <{at = #array.expr<lid>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
    "ocl.barrier"() : () -> ()
    "ocl.if"() <{conditions = #array.conditions<[lid < 16]>}> ({
      %71 = "ocl.load"(%70) <{at = #array.expr<lid>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %72 = "ocl.for"(%71) <{over = #array.bounds<[j10 < 15]>}> ({
      ^bb0(%73: !array.nd<f32>):
        %74 = "ocl.load"(%70) <{at = #array.expr<16 * j10 + lid + 16>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
        %75 = "ocl.operator"(%73, %74) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%75) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      "ocl.store"(%72, %70) <{at = #array.expr<lid>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "ocl.barrier"() : () -> ()
    %76 = "ocl.load"(%70) <{at = #array.expr<0>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
    %77 = "ocl.for"(%76) <{over = #array.bounds<[j11 < 15]>}> ({
    ^bb0(%78: !array.nd<f32>):
      %79 = "ocl.load"(%70) <{at = #array.expr<j11 + 1>}> : (!array.nd<f32[any]>) -> !array.nd<f32>
      %80 = "ocl.operator"(%78, %79) <{symbol = #array.text<"+">}> : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      "array.yield"(%80) : (!array.nd<f32>) -> ()
    }) : (!array.nd<f32>) -> !array.nd<f32>
    "ocl.if"() <{conditions = #array.conditions<[gid < 1]>}> ({
      "ocl.store"(%77, %48) <{at = #array.expr<0>}> : (!array.nd<f32>, !array.nd<f32[any]>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "array.yield"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "total", function_type = (!array.nd<f32[s0]>, !array.nd<f32>) -> !array.nd<f32>, arg_attrs = [{array.port = #array.port<name = x>}, {array.port = #array.port<name = gain, scalar = true>}]}> ({
  ^bb0(%x: !array.nd<f32[s0]>, %gain: !array.nd<f32>):
    %81 = "ocl.buffer"() : () -> !array.nd<f32>
    %82 = "ocl.buffer"() : () -> !array.nd<f32[((s0 + 16383) floordiv 16384)]>
    "ocl.launch"(%gain, %x, %82) <{kernel = #array.text<total_k0>, items = #array.expr<256 * ((s0 + 16383) floordiv 16384)>, sizes = #array.exprs<[s0]>, strategy = #array.text<"rows parts">, why = #array.text<"a long reduction runs in parts, which the next kernel joins">}> : (!array.nd<f32>, !array.nd<f32[s0]>, !array.nd<f32[((s0 + 16383) floordiv 16384)]>) -> ()
    "ocl.launch"(%82, %81) <{kernel = #array.text<total_k1>, items = #array.expr<256>, sizes = #array.exprs<[((s0 + 16383) floordiv 65536), ((s0 + 16383) floordiv 16384)]>, strategy = #array.text<"rows join">}> : (!array.nd<f32[((s0 + 16383) floordiv 16384)]>, !array.nd<f32>) -> ()
    "func.return"(%81) : (!array.nd<f32>) -> ()
  }) {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 100000]>, array.target = #array.target<name = "apple-m", max_group = 256, fma = true>, array.assumes = #array.conditions<[s0 >= 1, s0 >= 32769, s0 >= 17, s0 >= 65537, ((s0 + 16383) floordiv 16384) < 65537, ((s0 + 16383) floordiv 16384) < 1073741824, s0 < 1073741824, 16384 * ((s0 + 16383) floordiv 16384) >= 32769, ((s0 + 16383) floordiv 16384) < 32769, 256 * ((s0 + 16383) floordiv 16384) < 1073741824]>} : () -> ()
}) : () -> ()
