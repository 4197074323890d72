// RUN: castwise-opt %s -p promote-types,lift-reductions,differentiate | filecheck %s --check-prefix ARRAY
// RUN: castwise-opt %s -p promote-types,differentiate,expand-reductions | filecheck %s --check-prefix FOLD
// RUN: castwise-opt %s -p 'promote-types,differentiate,legalize-complex,legalize-f64{target=minimal fp64=emulate},legalize-half,fuse' | filecheck %s --check-prefix KERNEL

func.func @halves(%a: !array.nd<f16[m, k]>, %b: !array.nd<f16[k, n]>) -> !array.nd<f32[m, n]> {
  %0 = array.cast %a : f32[m, k]
  %1 = array.cast %b : f32[k, n]
  %2 = array.contract %0, %1 left [0, 2] right [2, 1] : f32[m, n]
  func.return %2 : !array.nd<f32[m, n]>
}
// FOLD-LABEL: @halves
// FOLD-NEXT: [[A:%.*]] = array.view %a at [d0, d2] : f16[m, n, k]
// FOLD-NEXT: array.cast [[A]] : f32[m, n, k]
// FOLD-NEXT: [[B:%.*]] = array.view %b at [d2, d1] : f16[m, n, k]
// FOLD-NEXT: array.cast [[B]] : f32[m, n, k]
// FOLD-NEXT: array.multiply
// FOLD: array.fold {{.*}} axes [2] contracts : f32[m, n]
// KERNEL-LABEL: @halves
// KERNEL: kernel.loop [j0 < k] {{.*}} contracts : f32
// KERNEL: array.decode_f16
// KERNEL: array.decode_f16
// KERNEL-NEXT: array.multiply

func.func @complex(%a: !array.nd<c64[k]>, %b: !array.nd<c64[k]>) -> !array.nd<c64> {
  %0 = array.contract %a, %b left [0] right [0] : c64
  func.return %0 : !array.nd<c64>
}
// KERNEL-LABEL: @complex
// KERNEL: kernel.loop {{.*}} contracts : f32, f32

func.func @pairs_of_float32(%a: !array.nd<f64[k]>, %b: !array.nd<f64[k]>) -> !array.nd<f64> {
  %0 = array.contract %a, %b left [0] right [0] : f64
  func.return %0 : !array.nd<f64>
}
// KERNEL-LABEL: @pairs_of_float32
// KERNEL-NOT: contracts

func.func @written_out(%a: !array.nd<f32[k]>, %b: !array.nd<f32[k]>) -> !array.nd<f32> {
  %0 = array.multiply %a, %b : f32[k]
  %1 = array.reduce add %0 axes [0] : f32
  func.return %1 : !array.nd<f32>
}
// KERNEL-LABEL: @written_out
// KERNEL-NOT: contracts

func.func @gradients(%a: !array.nd<f32[m, k]>, %b: !array.nd<f32[k, n]>, %g: !array.nd<f32[m, n]>) -> (!array.nd<f32[m, k]>, !array.nd<f32[k, n]>) {
  %0 = array.contract %a, %b left [0, 2] right [2, 1] : f32[m, n]
  %1, %2 = array.vjp %0, %g, %a, %b : f32[m, k], f32[k, n]
  func.return %1, %2 : !array.nd<f32[m, k]>, !array.nd<f32[k, n]>
}
// ARRAY-LABEL: @gradients
// ARRAY-NEXT: array.contract %g, %b left [0, 2] right [1, 2] : f32[m, k]
// ARRAY-NEXT: array.contract %g, %a left [2, 1] right [2, 0] : f32[k, n]
// KERNEL-LABEL: @gradients

func.func @lifted(%x: !array.nd<i32[m, k]>, %w: !array.nd<i32[k]>, %start: !array.nd<i32>) -> !array.nd<i32> {
  %r = array.loop [t0 < m] %start : i32 (%total: i32) {
    %0 = array.view %x at [t0, d0] : i32[k]
    %1 = array.contract %0, %w left [0] right [0] : i32
    %2 = array.add %total, %1 : i32
    array.yield %2
  }
  func.return %r : !array.nd<i32>
}
// ARRAY-LABEL: @lifted
// ARRAY-NOT: array.loop
// ARRAY: array.contract {{.*}}, %w left [0, 1] right [1] : i32[m]
