// RUN: castwise-opt %s | filecheck %s
// RUN: castwise-opt %s | castwise-opt | filecheck %s
// RUN: castwise-opt %s --print-op-generic --print-debuginfo | castwise-opt | filecheck %s

func.func @constants() -> !array.nd<bool> {
  %0 = array.constant true : bool
  %1 = array.constant -128 : i8[4]
  %2 = array.constant 18446744073709551615 : u64
  %3 = array.constant -0.0 : f16
  %4 = array.constant -inf : bf16
  %5 = array.constant nan : f32
  %6 = array.constant 1.0e-320 : f64
  %7 = array.constant (0.0, -0.0) : c64
  %8 = array.constant 0.1 : weak f64
  func.return %0 : !array.nd<bool>
}
// CHECK-LABEL: func.func @constants() -> !array.nd<bool> {
// CHECK-NEXT: array.constant true : bool
// CHECK-NEXT: array.constant -128 : i8[4]
// CHECK-NEXT: array.constant 18446744073709551615 : u64
// CHECK-NEXT: array.constant -0.0 : f16
// CHECK-NEXT: array.constant -inf : bf16
// CHECK-NEXT: array.constant nan : f32
// CHECK-NEXT: array.constant 1.0e-320 : f64
// CHECK-NEXT: array.constant (0.0, -0.0) : c64
// CHECK-NEXT: array.constant 0.1 : weak f64

func.func @elementwise(%x: !array.nd<f32[n, m]>, %row: !array.nd<i8[m]>, %rate: !array.nd<weak f64>)
    -> !array.nd<u32[n, m]> {
  %sum = array.add %x, %row : f32[n, m]
  %above = array.greater %sum, %rate : bool[n, m]
  %picked = array.where %above, %sum, %x : f32[n, m]
  %half = array.cast %picked why wide : f16[n, m]
  %bits = array.bitcast %picked : u32[n, m]
  func.return %bits : !array.nd<u32[n, m]>
}
// CHECK-LABEL: @elementwise(%x: !array.nd<f32[n, m]>, %row: !array.nd<i8[m]>, %rate: !array.nd<weak f64>)
// CHECK-NEXT: %sum = array.add %x, %row : f32[n, m]
// CHECK-NEXT: %above = array.greater %sum, %rate : bool[n, m]
// CHECK-NEXT: %picked = array.where %above, %sum, %x : f32[n, m]
// CHECK-NEXT: %half = array.cast %picked why wide : f16[n, m]
// CHECK-NEXT: %bits = array.bitcast %picked : u32[n, m]

// Extents and index maps are printed in one canonical form.
func.func @views(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n * m]> {
  %flipped = array.view %x at [-1 - d1 + n, d0] : f32[m, n]
  %even = array.view %x at [d0 + d0, d1] : f32[(1 + n) floordiv 2, m]
  %updated = array.update %x, %even at [2 * d0, d1] : f32[n, m]
  %many = array.broadcast %x : f32[3, n, m]
  %pairs = array.interleave %x, %updated : f32[n, m, 2]
  %rolled = array.extend %x axis 1 start -1 mode wrap : f32[n, m]
  %turned = array.index wrap(1 + d1, m) : i64[n, m]
  %at = array.index m - 1 - d1 : i64[n, m]
  %taken = array.gather %x, %at axis 1 : f32[n, m]
  %flat = array.reshape %taken : f32[m * n]
  func.return %flat : !array.nd<f32[m * n]>
}
// CHECK-LABEL: @views(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[m * n]>
// CHECK-NEXT: %flipped = array.view %x at [n - d1 - 1, d0] : f32[m, n]
// CHECK-NEXT: %even = array.view %x at [2 * d0, d1] : f32[((n + 1) floordiv 2), m]
// CHECK-NEXT: %updated = array.update %x, %even at [2 * d0, d1] : f32[n, m]
// CHECK-NEXT: %many = array.broadcast %x : f32[3, n, m]
// CHECK-NEXT: %pairs = array.interleave %x, %updated : f32[n, m, 2]
// CHECK-NEXT: %rolled = array.extend %x axis 1 start -1 mode wrap : f32[n, m]
// CHECK-NEXT: %turned = array.index wrap(d1 + 1, m) : i64[n, m]
// CHECK-NEXT: %at = array.index m - d1 - 1 : i64[n, m]
// CHECK-NEXT: %taken = array.gather %x, %at axis 1 : f32[n, m]
// CHECK-NEXT: %flat = array.reshape %taken : f32[m * n]

func.func @reductions(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n]> {
  %total = array.reduce add %x axes [0, 1] : f32
  %best = array.reduce argmax %x axes [1] : i64[n]
  %prefix = array.scan multiply %x axis 0 : f32[n, m]
  %zero = array.constant 0.0 : f32
  %length = array.fold %x, %zero axes [1] : f32[n] (%a: f32, %b: f32) {
    %joined = array.hypot %a, %b : f32
    array.yield %joined
  }
  %eighth = array.repeat %length times 3 : f32[n] (%count: i32, %value: f32) {
    %next = array.square %value : f32
    array.yield %next
  }
  func.return %eighth : !array.nd<f32[n]>
}
// CHECK-LABEL: @reductions
// CHECK-NEXT: %total = array.reduce add %x axes [0, 1] : f32
// CHECK-NEXT: %best = array.reduce argmax %x axes [1] : i64[n]
// CHECK-NEXT: %prefix = array.scan multiply %x axis 0 : f32[n, m]
// CHECK: %length = array.fold %x, %zero axes [1] : f32[n] (%a: f32, %b: f32) {
// CHECK-NEXT: %joined = array.hypot %a, %b : f32
// CHECK-NEXT: array.yield %joined
// CHECK: %eighth = array.repeat %length times 3 : f32[n] (%count: i32, %value: f32) {

func.func @gradient(%x: !array.nd<f32[n]> {array.port = #array.port<name = "größe */">})
    -> (!array.nd<f32[n]> {array.port = #array.port<writes = 0>})
    attributes {
      array.options = #array.options<fp64 = emulate, promotion = strict, fast_math = false>,
      array.target = #array.target<name = custom, double = true>,
      array.sizes = #array.bindings<[n = 1000]>,
      array.assumes = #array.conditions<[n ne 0, n < 1024]>
    } {
  %variable = array.watch %x tag 0 : f32[n]
  %held = array.attach %x : f32[n]
  %moving = array.attach %held, %variable : f32[n]
  %y = array.sin %moving : f32[n]
  %slope = array.vjp %y, %x, %variable : f32[n]
  func.return %slope : !array.nd<f32[n]>
}
// CHECK-LABEL: @gradient(%x: !array.nd<f32[n]> {array.port = #array.port<name = "gr{{.*}}e */">})
// CHECK-SAME: #array.port<writes = 0>
// CHECK-SAME: array.options = #array.options<promotion = strict, fp64 = emulate>
// CHECK-SAME: array.target = #array.target<name = custom, double = true>
// CHECK-SAME: array.sizes = #array.bindings<[n = 1000]>
// CHECK-SAME: array.assumes = #array.conditions<[n ne 0, n < 1024]>
// CHECK-NEXT: %variable = array.watch %x tag 0 : f32[n]
// CHECK-NEXT: %held = array.attach %x : f32[n]
// CHECK-NEXT: %moving = array.attach %held, %variable : f32[n]
// CHECK: %slope = array.vjp %y, %x, %variable : f32[n]

func.func @nested(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> {
  %stack = array.vmap [t0 < n] : f32[n, m] {
    %row = array.view %x at [t0, d0] : f32[m]
    %variable = array.watch %row tag 1 : f32[m]
    %y = array.sin %variable : f32[m]
    %ruled = array.custom_vjp %y, %variable tag 1 : f32[m] (%g: f32[m]) {
      array.yield %g
    }
    %tangent = array.jvp %ruled, %variable, %row : f32[m]
    array.yield %tangent
  }
  func.return %stack : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @nested
// CHECK-NEXT: %stack = array.vmap [t0 < n] : f32[n, m] {
// CHECK: %ruled = array.custom_vjp %y, %variable tag 1 : f32[m] (%g: f32[m]) {
// CHECK: %tangent = array.jvp %ruled, %variable, %row : f32[m]

func.func @control(%x: !array.nd<f32[n]>, %k: !array.nd<i64>, %p: !array.nd<bool>)
    -> !array.nd<f32[n]> {
  array.check %p raises "ValueError: too short" when [n < 2]
  array.bind [b0 < n] %k
  %tail = array.loop [t0 < b0] %x : f32[n - b0] (%rest: f32[n - t0]) {
    %shorter = array.view %rest at [d0 + 1] : f32[n - t0 - 1]
    array.yield %shorter
  }
  %done, %y = array.loop [] %p, %x guarded : bool, f32[n] (%going: bool, %a: f32[n]) {
    %b = array.branch %going when [b0 >= 1] : f32[n] {
      %moved = array.update %a, %tail at [d0] : f32[n]
      array.yield %moved
    } {
      array.yield %a
    }
    %stop = array.constant false : bool
    array.yield %stop, %b
  }
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @control
// CHECK-NEXT: array.check %p raises "ValueError: too short" when [n < 2]
// CHECK-NEXT: array.bind [b0 < n] %k
// CHECK-NEXT: %tail = array.loop [t0 < b0] %x : f32[n - b0] (%rest: f32[n - t0]) {
// CHECK: %done, %y = array.loop [] %p, %x guarded : bool, f32[n] (%going: bool, %a: f32[n]) {
// CHECK-NEXT: %b = array.branch %going when [b0 >= 1] : f32[n] {
// CHECK: } {
// CHECK-NEXT: array.yield %a

func.func @products(%a: !array.nd<f32[b, m, k]>, %w: !array.nd<f32[n, k]>) -> !array.nd<f32[b, m, n]> {
  %0 = array.contract %a, %w left [0, 1, 3] right [2, 3] : f32[b, m, n]
  func.return %0 : !array.nd<f32[b, m, n]>
}
// CHECK-LABEL: func.func @products
// CHECK-NEXT: array.contract %a, %w left [0, 1, 3] right [2, 3] : f32[b, m, n]

func.func @sparse(%v: !array.nd<f32[k]>, %c: !array.nd<i32[k]>, %s: !array.nd<i32[m + 1]>, %x: !array.nd<f32[m, 3]>) -> !array.nd<f32[m, 3]> {
  %0 = array.sparse_product %v, %c, %s, %x transposed : f32[7, 3]
  %1 = array.sparse_product %v, %c, %s, %0 : f32[m, 3]
  func.return %1 : !array.nd<f32[m, 3]>
}
// CHECK-LABEL: func.func @sparse
// CHECK-NEXT: %0 = array.sparse_product %v, %c, %s, %x transposed : f32[7, 3]
// CHECK-NEXT: %1 = array.sparse_product %v, %c, %s, %0 : f32[m, 3]

func.func @draws(%state: !array.nd<u64[5]>, %table: !array.nd<u64[5, 256]>, %most: !array.nd<u64[n]>) -> (!array.nd<u64[n + 8]>, !array.nd<u32[n + 16]>) {
  %0 = array.draw normal %state, %table form f64 : u64[n + 8]
  %1 = array.draw integers %state, %most form u8 : u32[n + 16]
  func.return %0, %1 : !array.nd<u64[n + 8]>, !array.nd<u32[n + 16]>
}
// CHECK-LABEL: func.func @draws
// CHECK-NEXT: array.draw normal %state, %table form f64 : u64[n + 8]
// CHECK-NEXT: array.draw integers %state, %most form u8 : u32[n + 16]

func.func @scatters(%x: !array.nd<i32[m, k]>, %v: !array.nd<i32[n, k]>, %i: !array.nd<i64[n, 1]>) -> !array.nd<i32[m, k]> {
  %0 = array.scatter add %x, %v, %i axis 0 : i32[m, k]
  %1 = array.scatter replace %0, %v, %i axis 0 unique : i32[m, k]
  %2 = array.put %1, %v, %i axis 0 atomic maximum : i32[m, k] (%old: i32, %new: i32) {
    %larger = array.maximum %old, %new : i32
    array.yield %larger
  }
  func.return %2 : !array.nd<i32[m, k]>
}
// CHECK-LABEL: func.func @scatters
// CHECK-NEXT: %0 = array.scatter add %x, %v, %i axis 0 : i32[m, k]
// CHECK-NEXT: array.scatter replace %0, %v, %i axis 0 unique : i32[m, k]
// CHECK-NEXT: array.put %1, %v, %i axis 0 atomic maximum : i32[m, k] (%old: i32, %new: i32) {

func.func @compaction(%m: !array.nd<bool[n]>, %count: !array.nd<i64>) -> !array.nd<i32[b0]> {
  array.bind [b0 < n + 1] %count sizing
  %0 = array.nonzero %m : i32[b0]
  func.return %0 : !array.nd<i32[b0]>
}
// CHECK-LABEL: func.func @compaction
// CHECK-NEXT: array.bind [b0 < n + 1] %count sizing
// CHECK-NEXT: %0 = array.nonzero %m : i32[b0]

func.func @transforms(%x: !array.nd<f32[m, 8]>, %roots: !array.nd<f32[8]>) -> (!array.nd<f32[m, 8]>, !array.nd<f32[m, 5, 2]>) {
  %0 = array.fft %x axis 1 : c64[m, 5]
  %1 = array.fft %0 axis 1 inverse norm 2 : f32[m, 8]
  %2 = array.butterflies %x, %roots, %roots axis 1 radices [2, 2] lines 4 : f32[m, 5, 2]
  func.return %1, %2 : !array.nd<f32[m, 8]>, !array.nd<f32[m, 5, 2]>
}
// CHECK-LABEL: func.func @transforms
// CHECK-NEXT: %0 = array.fft %x axis 1 : c64[m, 5]
// CHECK-NEXT: %1 = array.fft %0 axis 1 inverse norm 2 : f32[m, 8]
// CHECK-NEXT: array.butterflies %x, %roots, %roots axis 1 radices [2, 2] lines 4 : f32[m, 5, 2]

func.func @sorts(%x: !array.nd<f32[m, n]>, %k: !array.nd<i64[m, n]>, %r: !array.nd<i32[m, 2]>) -> (!array.nd<f32[m, 2]>, !array.nd<i32[3, n]>) {
  %0 = array.sort %x, %r axis 1 : f32[m, 2]
  %1 = array.sort %k axis 0 positions bits 11 : i32[3, n]
  func.return %0, %1 : !array.nd<f32[m, 2]>, !array.nd<i32[3, n]>
}
// CHECK-LABEL: func.func @sorts
// CHECK-NEXT: array.sort %x, %r axis 1 : f32[m, 2]
// CHECK-NEXT: array.sort %k axis 0 positions bits 11 : i32[3, n]

func.func @shortcuts(%t: !array.nd<f32[16, 16]>, %x: !array.nd<f32[16, n]>) -> (!array.nd<f32[16, n]>, !array.nd<f32[16, 1]>) {
  %0 = array.panel unit_lower %t, %x : f32[16, n]
  %1, %2 = array.columns qr %0 : f32[16, n], f32[16, 1]
  %3 = array.shortcut qr %2, %0 part 1 : f32[16, 1]
  func.return %1, %3 : !array.nd<f32[16, n]>, !array.nd<f32[16, 1]>
}
// CHECK-LABEL: func.func @shortcuts
// CHECK-NEXT: %0 = array.panel unit_lower %t, %x : f32[16, n]
// CHECK-NEXT: %1, %2 = array.columns qr %0 : f32[16, n], f32[16, 1]
// CHECK-NEXT: %3 = array.shortcut qr %2, %0 part 1 : f32[16, 1]
