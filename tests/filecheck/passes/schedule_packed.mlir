// RUN: castwise-opt %s -p 'promote-types,fuse{target=cpu},schedule{use="packed(vectors = 3, swapped = 0)"}' | filecheck %s

func.func @product(%a: !array.nd<f32[1000, 1000]>, %b: !array.nd<f32[1000, 1000]>) -> !array.nd<f32[1000, 1000]> {
  %0 = array.contract %a, %b left [0, 2] right [2, 1] : f32[1000, 1000]
  %1 = array.negative %0 : f32[1000, 1000]
  func.return %1 : !array.nd<f32[1000, 1000]>
}
// CHECK: kernel.launch {{.*}} group 1 strategy packed
// CHECK-NEXT: [[STRIP:%.*]] = kernel.local
// CHECK-NEXT: [[PANELS:%.*]] = kernel.local
// CHECK-NEXT: [[TOTALS:%.*]] = kernel.local
// CHECK: [[B:%.*]] = kernel.load %b
// CHECK-NEXT: kernel.store [[B]], [[PANELS]]
// CHECK: [[A:%.*]] = kernel.load %a
// CHECK-NEXT: kernel.store [[A]], [[STRIP]]
// CHECK-COUNT-24: array.fma
// CHECK: kernel.if
// CHECK: [[TOTAL:%.*]] = kernel.load [[TOTALS]]
// CHECK-NEXT: array.negative [[TOTAL]]
