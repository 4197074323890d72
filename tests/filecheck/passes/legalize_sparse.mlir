// RUN: castwise-opt %s -p 'promote-types,legalize-sparse{target=nvidia}' | filecheck %s
// RUN: castwise-opt %s -p 'promote-types,legalize-sparse{target=nvidia},fuse,expand-routines' | filecheck %s --check-prefix LAUNCH

func.func @narrow(%v: !array.nd<i8[90000]>, %c: !array.nd<i32[90000]>, %s: !array.nd<i32[9001]>, %x: !array.nd<i8[50]>) -> !array.nd<i8[9000]> {
  %0 = array.sparse_product %v, %c, %s, %x : i8[9000]
  func.return %0 : !array.nd<i8[9000]>
}
// CHECK-LABEL: func.func @narrow
// CHECK: array.sparse_product {{.*}} : i32[9000]
// CHECK-NEXT: array.cast {{.*}} : i8[9000]
// LAUNCH-LABEL: func.func @narrow
// LAUNCH-COUNT-2: kernel.launch {{.*}} < 4] {{.*}}strategy sparse_rows
// LAUNCH: kernel.barrier

func.func @transposed(%v: !array.nd<f32[90]>, %c: !array.nd<i32[90]>, %s: !array.nd<i32[10]>, %x: !array.nd<f32[9]>) -> !array.nd<f32[50]> {
  %0 = array.sparse_product %v, %c, %s, %x transposed : f32[50]
  func.return %0 : !array.nd<f32[50]>
}
// CHECK-LABEL: func.func @transposed
// CHECK: array.scan add
// CHECK: array.gather %x
// CHECK: array.scatter add {{.*}} : f32[50]
// CHECK-NOT: array.sparse_product
