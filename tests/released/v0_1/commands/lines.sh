castwise run model.py:loss gain.npy done.npy -o loss.npy
castwise run model.py:step state.npz rate=0.01 -o next.npz --device pocl
castwise run loss.mlir gain.npy done.npy
castwise compile model.py:loss 'f32[1000000]' 'bool[1000000]' --target mali -o loss.cl
castwise compile loss.mlir --target nvidia -o loss.cl
castwise explain model.py:loss 'f32[1000000]' done.npy --target apple-m
castwise bench --json gpu.json --chart gpu.png       # data on the device
castwise bench --host --peers numpy jax              # NumPy arrays in and out
castwise bench --workloads softmax layer_norm --shapes awkward --size 2^22
castwise bench --load gpu.json --chart gpu.svg       # measures nothing
castwise-opt scale.mlir -p promote-types,bind-scalars
castwise-opt scale.mlir -p 'promote-types,bind-scalars,legalize-half{target=nvidia}'
castwise-opt scale.mlir -p 'opencl-pipeline{target=nvidia}' -t opencl -o scale.cl
castwise bench --peers jax torch --chart performance.png
castwise bench --host --peers numpy jax --workloads bias_gelu --shapes round
castwise bench --host --peers numpy jax
