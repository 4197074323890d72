// RUN: castwise-opt %s -p 'promote-types,expand-scatters{target=cpu}' | filecheck %s --check-prefixes CHECK,CPU
// RUN: castwise-opt %s -p 'promote-types,expand-scatters{target=nvidia}' | filecheck %s --check-prefixes CHECK,GPU
// RUN: castwise-opt %s -p 'promote-types,expand-scatters{target=nvidia},fuse,expand-routines' | filecheck %s --check-prefix LAUNCHES

func.func @sums(%x: !array.nd<f32[100]>, %v: !array.nd<f32[100000]>, %i: !array.nd<i32[100000]>) -> !array.nd<f32[100]> {
  %0 = array.scatter add %x, %v, %i axis 0 : f32[100]
  func.return %0 : !array.nd<f32[100]>
}
// CHECK-LABEL: @sums
// CPU: array.put {{.*}} axis 1 : f32[8, 100], f32[8, 100]
// GPU: array.put {{.*}} axis 0 atomic maximum : i32[100]
// GPU: array.put {{.*}} axis 0 atomic add : i64[100]
// CHECK-NOT: array.scatter

// The exponents are computed where they are joined, in local memory first.
// LAUNCHES-LABEL: @sums
// LAUNCHES: strategy bins
// LAUNCHES: kernel.local
// LAUNCHES: array.frexp_exponent
// LAUNCHES: atomic maximum
// LAUNCHES-NOT: kernel.routine

func.func @last_wins(%x: !array.nd<f16[100]>, %v: !array.nd<f16[500]>, %i: !array.nd<i64[500]>) -> !array.nd<f16[100]> {
  %0 = array.scatter replace %x, %v, %i axis 0 : f16[100]
  func.return %0 : !array.nd<f16[100]>
}
// CHECK-LABEL: @last_wins
// CPU: array.put %x, %v, %i axis 0 : f16[100]
// GPU: array.put {{.*}} atomic maximum : i32[100]
// GPU: array.put %x, %v, {{.*}} axis 0 unique : f16[100]
// LAUNCHES-LABEL: @last_wins

func.func @one_value(%x: !array.nd<f32[m]>, %i: !array.nd<i64[n]>) -> !array.nd<f32[m]> {
  %zero = array.constant 0.0 : f32[n]
  %0 = array.scatter replace %x, %zero, %i axis 0 : f32[m]
  func.return %0 : !array.nd<f32[m]>
}
// CHECK-LABEL: @one_value
// CHECK: array.put %x, {{.*}}, %i axis 0 unique : f32[m]
