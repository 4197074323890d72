// RUN: castwise-opt %s -p 'opencl-pipeline{target=nvidia}' | filecheck %s --check-prefixes CHECK,PTX
// RUN: castwise-opt %s -p 'opencl-pipeline{target=amd}' | filecheck %s --check-prefixes CHECK,LOCAL

func.func @masks(%x: !array.nd<f32[1024]>, %y: !array.nd<i16[1024]>) -> !array.nd<i16[1024]> {
  %0 = array.less %x, %x : bool[1024]
  %1 = array.add %y, %y : i16[1024]
  %2 = array.where %0, %1, %y : i16[1024]
  func.return %2 : !array.nd<i16[1024]>
}
// CHECK-LABEL: ocl.kernel masks_k0
// CHECK: [[MASK:%.*]] = ocl.operator "<" {{.*}} : i32[4]
// CHECK: ocl.operator "+" {{.*}} : u16[4]
// CHECK: [[NARROW:%.*]] = ocl.convert [[MASK]] : i16[4]
// CHECK: ocl.call select {{.*}}, [[NARROW]] : i16[4]

func.func @total(%x: !array.nd<f32[4096]>) -> !array.nd<f32> {
  %0 = array.reduce add %x axes [0] : f32
  func.return %0 : !array.nd<f32>
}
// CHECK-LABEL: ocl.kernel total_k0
// PTX: ocl.exchange {{%.*}} mask 16
// PTX: ocl.local 8
// LOCAL-NOT: ocl.exchange
// LOCAL: ocl.local 256
// CHECK: ocl.barrier

func.func @"sizes on the host"(%x: !array.nd<f32[gid]>) -> !array.nd<f32[gid]> {
  %0 = array.negative %x : f32[gid]
  func.return %0 : !array.nd<f32[gid]>
}
// CHECK-LABEL: ocl.kernel sizes_on_the_host_k0
// CHECK: ocl.if [gid < n0 - 3 * n1]
// CHECK: ocl.launch sizes_on_the_host_k0 {{.*}} sizes [gid, (gid floordiv 4)]
