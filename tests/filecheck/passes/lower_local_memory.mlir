// RUN: castwise-opt %s -p 'opencl-pipeline{target=amd}' -t opencl | filecheck %s

func.func @reversed(%x: !array.nd<f32[256]>) -> !array.nd<f32[256]> {
  %out = kernel.alloc : f32[256]
  kernel.launch [g < 4, i < 64] group 64 {
    %tile = kernel.local : f32[64]
    %a = kernel.load %x at 64 * g + i : f32
    kernel.store %a, %tile at i
    kernel.barrier local
    %b = kernel.load %tile at 63 - i : f32
    kernel.store %b, %out at 64 * g + i
  }
  func.return %out : !array.nd<f32[256]>
}
// CHECK: __local float [[TILE:shared[0-9]+]][64]
// CHECK: [[TILE]][{{.*}}] = v
// CHECK: barrier(CLK_LOCAL_MEM_FENCE);
// CHECK: = [[TILE]][
