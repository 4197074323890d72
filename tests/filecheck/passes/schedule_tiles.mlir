// RUN: castwise-opt %s -p 'promote-types,legalize-half,fuse,schedule{target=amd use="tiles(rows = 128, columns = 64, parts = 1)"}' | filecheck %s --check-prefix AMD
// RUN: castwise-opt %s -p 'promote-types,legalize-half,fuse,schedule{target=nvidia}' | filecheck %s --check-prefix NVIDIA

func.func @singles(%a: !array.nd<f32[4096, 4096]>, %b: !array.nd<f32[4096, 4096]>) -> !array.nd<f32[4096, 4096]> {
  %0 = array.contract %a, %b left [0, 2] right [2, 1] : f32[4096, 4096]
  %1 = array.exp %0 : f32[4096, 4096]
  func.return %1 : !array.nd<f32[4096, 4096]>
}
// AMD-LABEL: @singles
// AMD: strategy tiles
// AMD: kernel.local : f32
// AMD: kernel.for
// AMD: kernel.load %a {{.*}} aligned : f32[4]
// AMD: kernel.load %b {{.*}} aligned : f32[4]
// AMD: kernel.barrier local pins
// AMD: array.fma
// AMD: kernel.loop [{{.*}} < 4] lanes
// AMD: array.exp
// AMD-NOT: array.exp
// NVIDIA-LABEL: @singles
// NVIDIA: strategy tiles
// NVIDIA-NOT: kernel.multiply

func.func @odd_halves(%a: !array.nd<f16[4095, 4095]>, %b: !array.nd<f16[4095, 4096]>) -> !array.nd<f16[4095, 4096]> {
  %0 = array.cast %a : f32[4095, 4095]
  %1 = array.cast %b : f32[4095, 4096]
  %2 = array.contract %0, %1 left [0, 2] right [2, 1] : f32[4095, 4096]
  %3 = array.cast %2 : f16[4095, 4096]
  func.return %3 : !array.nd<f16[4095, 4096]>
}
// AMD-LABEL: @odd_halves
// AMD-NOT: kernel.multiply
// NVIDIA-LABEL: @odd_halves
// NVIDIA: [[PACKED:%.*]] = kernel.alloc : u16[1, 4095, 4096]
// NVIDIA: strategy matrix_units
// NVIDIA: kernel.copy [[PACKED]], {{.*}} count 8
// NVIDIA: kernel.copy %b, {{.*}} count 8
// NVIDIA: kernel.fragments
// NVIDIA: kernel.multiply f16
