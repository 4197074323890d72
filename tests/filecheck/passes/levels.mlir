// RUN: castwise-opt %s -p promote-types,fuse | filecheck %s --check-prefix KERNEL
// RUN: castwise-opt %s -p opencl-pipeline | filecheck %s --check-prefix OCL
// RUN: castwise-opt %s -p promote-types,fuse,dce | castwise-opt -p schedule,lower-to-opencl \
// RUN:   | castwise-opt -p opencl-pipeline | filecheck %s --check-prefix OCL

func.func @negated(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.negative %x : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
// KERNEL: func.func @negated{{.*}} array.level = #array.text<kernel>
// OCL: func.func @negated{{.*}} array.level = #array.text<ocl>

// No op tells the level of this one.
func.func @nothing(%x: !array.nd<f32[n]>) {
  func.return
}
// KERNEL: func.func @nothing{{.*}} array.level = #array.text<kernel>
// OCL: func.func @nothing{{.*}} array.level = #array.text<ocl>
