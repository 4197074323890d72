"builtin.module"() ({
  "func.func"() <{sym_name = "total", function_type = (!array.nd<f32[s0]>, !array.nd<f32>) -> !array.nd<f32>, arg_attrs = [{array.port = #array.port<name = x>}, {array.port = #array.port<name = gain, scalar = true>}]}> ({
  ^bb0(%x: !array.nd<f32[s0]>, %gain: !array.nd<f32>):
    %0 = "kernel.alloc"() : () -> !array.nd<f32>
    %1 = "kernel.alloc"() : () -> !array.nd<f32[((s0 + 16383) floordiv 16384)]>
    "kernel.launch"() <{over = #array.bounds<[i0 < ((s0 + 16383) floordiv 16384), i1 < 256]>, group = #array.int<256>, strategy = #array.text<"rows parts">, why = #array.text<"a long reduction runs in parts, which the next kernel joins">}> ({
      %2 = "kernel.load"(%gain) <{at = #array.expr<0>}> : (!array.nd<f32>) -> !array.nd<f32>
      %3 = "array.constant"() <{value = #array.literal<0.0>}> : () -> !array.nd<f32[4]>
      %4 = "kernel.for"(%3) <{over = #array.bounds<[k3 < (((min(16384, s0 - 16384 * i0) floordiv 4) + 255 - i1) floordiv 1024)]>}> ({
      ^bb0(%5: !array.nd<f32[4]>):
        %6 = "kernel.load"(%x) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * k3>, aligned = #array.flag<true>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[4]>
        %7 = "kernel.load"(%x) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * k3 + 1024>, aligned = #array.flag<true>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[4]>
        %8 = "kernel.load"(%x) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * k3 + 2048>, aligned = #array.flag<true>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[4]>
        %9 = "kernel.load"(%x) <{at = #array.expr<16384 * i0 + 4 * i1 + 4096 * k3 + 3072>, aligned = #array.flag<true>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[4]>
        %10 = "array.broadcast"(%2) : (!array.nd<f32>) -> !array.nd<f32[4]>
        %11 = "array.multiply"(%6, %10) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %12 = "array.add"(%5, %11) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %13 = "array.multiply"(%7, %10) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %14 = "array.add"(%12, %13) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %15 = "array.multiply"(%8, %10) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %16 = "array.add"(%14, %15) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %17 = "array.multiply"(%9, %10) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %18 = "array.add"(%16, %17) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        "array.yield"(%18) : (!array.nd<f32[4]>) -> ()
      }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
      %19 = "kernel.for"(%4) <{over = #array.bounds<[k4 < (((min(16384, s0 - 16384 * i0) floordiv 4) + 255 - i1) floordiv 256) - 4 * (((min(16384, s0 - 16384 * i0) floordiv 4) + 255 - i1) floordiv 1024)]>}> ({
      ^bb0(%20: !array.nd<f32[4]>):
        %21 = "kernel.load"(%x) <{at = #array.expr<4096 * (((min(16384, s0 - 16384 * i0) floordiv 4) + 255 - i1) floordiv 1024) + 16384 * i0 + 4 * i1 + 1024 * k4>, aligned = #array.flag<true>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[4]>
        %22 = "array.broadcast"(%2) : (!array.nd<f32>) -> !array.nd<f32[4]>
        %23 = "array.multiply"(%21, %22) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        %24 = "array.add"(%20, %23) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        "array.yield"(%24) : (!array.nd<f32[4]>) -> ()
      }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
      %25 = "kernel.shuffle"(%19) <{pick = #array.ints<[0, 1]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
      %26 = "kernel.shuffle"(%19) <{pick = #array.ints<[2, 3]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
      %27 = "array.add"(%25, %26) : (!array.nd<f32[2]>, !array.nd<f32[2]>) -> !array.nd<f32[2]>
      %28 = "kernel.shuffle"(%27) <{pick = #array.ints<[0]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
      %29 = "kernel.shuffle"(%27) <{pick = #array.ints<[1]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
      %30 = "array.add"(%28, %29) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      %31 = "kernel.for"(%30) <{over = #array.bounds<[k5 < ((min(16384, s0 - 16384 * i0) + 255 - 4 * (min(16384, s0 - 16384 * i0) floordiv 4) - i1) floordiv 256)]>}> ({
      ^bb0(%32: !array.nd<f32>):
        %33 = "kernel.load"(%x) <{at = #array.expr<4 * (min(16384, s0 - 16384 * i0) floordiv 4) + 16384 * i0 + i1 + 256 * k5>}> : (!array.nd<f32[s0]>) -> !array.nd<f32>
        %34 = "array.multiply"(%33, %2) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        %35 = "array.add"(%32, %34) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%35) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      %36 = "kernel.combine"(%31) <{across = #array.int<256>}> ({
      ^bb0(%37: !array.nd<f32>, %38: !array.nd<f32>):
        %39 = "array.add"(%37, %38) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%39) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      "kernel.store"(%36, %1) <{at = #array.expr<i0>, when = #array.conditions<[i1 < 1]>}> : (!array.nd<f32>, !array.nd<f32[((s0 + 16383) floordiv 16384)]>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "kernel.launch"() <{over = #array.bounds<[i0 < 256]>, group = #array.int<256>, strategy = #array.text<"rows join">}> ({
      %40 = "array.constant"() <{value = #array.literal<0.0>}> : () -> !array.nd<f32[4]>
      %41 = "kernel.for"(%40) <{over = #array.bounds<[k2 < ((((((s0 + 16383) floordiv 65536) + 255 - i0) floordiv 256) + 255) floordiv 256)]>}> ({
      ^bb0(%42: !array.nd<f32[4]>):
        %43 = "kernel.for"(%40) <{over = #array.bounds<[k3 < ((min(256, ((((s0 + 16383) floordiv 65536) + 255 - i0) floordiv 256) - 256 * k2) + 15) floordiv 16)]>}> ({
        ^bb0(%44: !array.nd<f32[4]>):
          %45 = "kernel.for"(%40) <{over = #array.bounds<[k4 < min(16, min(256, ((((s0 + 16383) floordiv 65536) + 255 - i0) floordiv 256) - 256 * k2) - 16 * k3)]>}> ({
          ^bb0(%46: !array.nd<f32[4]>):
            %47 = "kernel.load"(%1) <{at = #array.expr<4 * i0 + 262144 * k2 + 16384 * k3 + 1024 * k4>, aligned = #array.flag<true>}> : (!array.nd<f32[((s0 + 16383) floordiv 16384)]>) -> !array.nd<f32[4]>
            %48 = "array.add"(%46, %47) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
            "array.yield"(%48) : (!array.nd<f32[4]>) -> ()
          }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
          %49 = "array.add"(%44, %45) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
          "array.yield"(%49) : (!array.nd<f32[4]>) -> ()
        }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
        %50 = "array.add"(%42, %43) : (!array.nd<f32[4]>, !array.nd<f32[4]>) -> !array.nd<f32[4]>
        "array.yield"(%50) : (!array.nd<f32[4]>) -> ()
      }) : (!array.nd<f32[4]>) -> !array.nd<f32[4]>
      %51 = "kernel.shuffle"(%41) <{pick = #array.ints<[0, 1]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
      %52 = "kernel.shuffle"(%41) <{pick = #array.ints<[2, 3]>}> : (!array.nd<f32[4]>) -> !array.nd<f32[2]>
      %53 = "array.add"(%51, %52) : (!array.nd<f32[2]>, !array.nd<f32[2]>) -> !array.nd<f32[2]>
      %54 = "kernel.shuffle"(%53) <{pick = #array.ints<[0]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
      %55 = "kernel.shuffle"(%53) <{pick = #array.ints<[1]>}> : (!array.nd<f32[2]>) -> !array.nd<f32>
      %56 = "array.add"(%54, %55) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
      %57 = "kernel.for"(%56) <{over = #array.bounds<[k5 < ((((s0 + 16383) floordiv 16384) + 255 - 4 * ((s0 + 16383) floordiv 65536) - i0) floordiv 256)]>}> ({
      ^bb0(%58: !array.nd<f32>):
        %59 = "kernel.load"(%1) <{at = #array.expr<4 * ((s0 + 16383) floordiv 65536) + i0 + 256 * k5>}> : (!array.nd<f32[((s0 + 16383) floordiv 16384)]>) -> !array.nd<f32>
        %60 = "array.add"(%58, %59) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%60) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      %61 = "kernel.combine"(%57) <{across = #array.int<256>}> ({
      ^bb0(%62: !array.nd<f32>, %63: !array.nd<f32>):
        %64 = "array.add"(%62, %63) : (!array.nd<f32>, !array.nd<f32>) -> !array.nd<f32>
        "array.yield"(%64) : (!array.nd<f32>) -> ()
      }) : (!array.nd<f32>) -> !array.nd<f32>
      "kernel.store"(%61, %0) <{at = #array.expr<0>, when = #array.conditions<[i0 < 1]>}> : (!array.nd<f32>, !array.nd<f32>) -> ()
      "array.yield"() : () -> ()
    }) : () -> ()
    "func.return"(%0) : (!array.nd<f32>) -> ()
  }) {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 100000]>, array.target = #array.target<name = "apple-m", max_group = 256, fma = true>, array.assumes = #array.conditions<[s0 >= 1, s0 >= 32769, s0 >= 17, s0 >= 65537, ((s0 + 16383) floordiv 16384) < 65537, ((s0 + 16383) floordiv 16384) < 1073741824, s0 < 1073741824, 16384 * ((s0 + 16383) floordiv 16384) >= 32769, ((s0 + 16383) floordiv 16384) < 32769, 256 * ((s0 + 16383) floordiv 16384) < 1073741824]>} : () -> ()
}) : () -> ()
