// RUN: castwise-opt %s -p promote-types,differentiate,fuse | filecheck %s
// RUN: castwise-opt %s -p fuse --verify-diagnostics | filecheck %s --check-prefix TYPES
// RUN: castwise-opt %s -p promote-types,fuse --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix GRADIENT
// RUN: castwise-opt %s -p promote-types,differentiate,schedule --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix LEVEL
// RUN: castwise-opt %s -p promote-types,differentiate,fuse,lower-to-opencl --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix SCHEDULE

// TYPES: needs.mlir:14:1: error: run promote-types before fuse
// GRADIENT: needs.mlir:16:3: error: run differentiate before fuse
// LEVEL: needs.mlir:14:1: error: run fuse before schedule
// SCHEDULE: error: this launch has no work-group size; run schedule first
func.func @f(%x: !array.nd<f32[n]>, %by: !array.nd<weak f64>) -> !array.nd<f32> {
  %scaled = array.multiply %x, %by : f32[n]
  %slope = array.vjp %scaled, %x, %x : f32[n]
  %total = array.reduce add %slope axes [0] : f32
  func.return %total : !array.nd<f32>
}
// `bind-scalars` and `expand-reductions` decide nothing, so they are run for `fuse`.
// CHECK: %by: !array.nd<f32> {array.port = #array.port<{{.*}}scalar = true>}
// CHECK: kernel.loop
