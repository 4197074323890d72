// RUN: castwise-opt %s -p 'promote-types,expand-transforms{target=nvidia}' | filecheck %s
// RUN: castwise-opt %s -p 'promote-types,expand-transforms{target=cpu}' | filecheck %s --check-prefix CPU

func.func @real_rows(%x: !array.nd<f32[m, 512]>) -> !array.nd<c64[m, 257]> {
  %0 = array.fft %x axis 1 : c64[m, 257]
  func.return %0 : !array.nd<c64[m, 257]>
}
// CHECK-LABEL: @real_rows
// CHECK: array.butterflies %x, {{.*}} axis 1 radices [16, 16] lines 8 group 128 : f32[m, 257, 2]
// CHECK-NOT: array.butterflies
// CPU-LABEL: @real_rows
// CPU: array.butterflies %x, {{.*}} axis 1 radices [8, 8, 4] lines 16 : f32[m, 257, 2]

func.func @long(%z: !array.nd<c64[65536]>) -> !array.nd<c64[65536]> {
  %0 = array.fft %z axis 0 inverse norm 1 : c64[65536]
  func.return %0 : !array.nd<c64[65536]>
}
// CHECK-LABEL: @long
// CHECK: array.butterflies {{.*}} radices [16, 16] inverse lines
// CHECK: array.butterflies {{.*}} radices [16, 16] done 256 inverse scale 0.00390625 lines

func.func @prime(%z: !array.nd<c64[m, 101]>) -> !array.nd<c64[m, 101]> {
  %0 = array.fft %z axis 1 : c64[m, 101]
  func.return %0 : !array.nd<c64[m, 101]>
}
// CHECK-LABEL: @prime
// CHECK: array.butterflies {{.*}} : f32[240, 2]
// CHECK: array.butterflies {{.*}} : f32[m, 240, 2]
// CHECK: array.butterflies {{.*}} : f32[m, 240, 2]
// CHECK-NOT: array.fft
