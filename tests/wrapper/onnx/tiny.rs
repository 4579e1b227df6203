// Generated from ONNX "tiny.onnx" by burn-onnx
use burn::prelude::*;
use burn::nn::BatchNorm;
use burn::nn::BatchNormConfig;
use burn::nn::InstanceNorm;
use burn::nn::InstanceNormConfig;
use burn::nn::PaddingConfig2d;
use burn::nn::conv::Conv2d;
use burn::nn::conv::Conv2dConfig;
use burn::nn::conv::ConvTranspose2d;
use burn::nn::conv::ConvTranspose2dConfig;
use burn::nn::pool::AvgPool2d;
use burn::nn::pool::AvgPool2dConfig;
use burn::nn::pool::MaxPool2d;
use burn::nn::pool::MaxPool2dConfig;
use burn::tensor::Bytes;
use burn_store::BurnpackStore;
use burn_store::ModuleSnapshot;


#[derive(Module, Debug)]
pub struct Model<B: Backend> {
    constant12: burn::module::Param<Tensor<B, 2>>,
    constant13: burn::module::Param<Tensor<B, 1>>,
    conv2d1: Conv2d<B>,
    batchnormalization1: BatchNorm<B>,
    maxpool2d1: MaxPool2d,
    conv2d2: Conv2d<B>,
    convtranspose2d1: ConvTranspose2d<B>,
    instancenormalization1: InstanceNorm<B>,
    resize1: burn::nn::interpolate::Interpolate2d,
    averagepool2d1: AvgPool2d,
    phantom: core::marker::PhantomData<B>,
    #[module(skip)]
    device: B::Device,
}


extern crate std;

impl<B: Backend> Default for Model<B> {
    fn default() -> Self {
        Self::from_file("./tiny.bpk", &Default::default())
    }
}

impl<B: Backend> Model<B> {
    /// Load model weights from a burnpack file.
    pub fn from_file<P: AsRef<std::path::Path>>(file: P, device: &B::Device) -> Self {
        let mut model = Self::new(device);
        let mut store = BurnpackStore::from_file(file);
        model.load_from(&mut store).expect("Failed to load burnpack file");
        model
    }

    /// Load model weights from in-memory bytes.
    ///
    /// The bytes must be the contents of a `.bpk` file.
    pub fn from_bytes(bytes: Bytes, device: &B::Device) -> Self {
        let mut model = Self::new(device);
        let mut store = BurnpackStore::from_bytes(Some(bytes));
        model.load_from(&mut store).expect("Failed to load burnpack bytes");
        model
    }
}

impl<B: Backend> Model<B> {
    #[allow(unused_variables)]
    pub fn new(device: &B::Device) -> Self {
        let constant12: burn::module::Param<Tensor<B, 2>> = burn::module::Param::uninitialized(
            burn::module::ParamId::new(),
            move |device, _require_grad| Tensor::<
                B,
                2,
            >::zeros([5, 48], (device, burn::tensor::DType::F32)),
            device.clone(),
            false,
            [5, 48].into(),
        );
        let constant13: burn::module::Param<Tensor<B, 1>> = burn::module::Param::uninitialized(
            burn::module::ParamId::new(),
            move |device, _require_grad| Tensor::<
                B,
                1,
            >::zeros([5], (device, burn::tensor::DType::F32)),
            device.clone(),
            false,
            [5].into(),
        );
        let conv2d1 = Conv2dConfig::new([3, 8], [3, 3])
            .with_stride([1, 1])
            .with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
            .with_dilation([1, 1])
            .with_groups(1)
            .with_bias(true)
            .init(device);
        let batchnormalization1 = BatchNormConfig::new(8)
            .with_epsilon(0.000009999999747378752f64)
            .with_momentum(0f64)
            .init(device);
        let maxpool2d1 = MaxPool2dConfig::new([2, 2])
            .with_strides([2, 2])
            .with_padding(PaddingConfig2d::Valid)
            .with_dilation([1, 1])
            .with_ceil_mode(false)
            .init();
        let conv2d2 = Conv2dConfig::new([8, 8], [3, 3])
            .with_stride([1, 1])
            .with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
            .with_dilation([1, 1])
            .with_groups(8)
            .with_bias(false)
            .init(device);
        let convtranspose2d1 = ConvTranspose2dConfig::new([8, 4], [2, 2])
            .with_stride([2, 2])
            .with_padding([0, 0])
            .with_padding_out([0, 0])
            .with_dilation([1, 1])
            .with_groups(1)
            .with_bias(false)
            .init(device);
        let instancenormalization1 = InstanceNormConfig::new(4)
            .with_epsilon(0.000009999999747378752f64)
            .init(device);
        let resize1 = burn::nn::interpolate::Interpolate2dConfig::new()
            .with_output_size(None)
            .with_scale_factor(Some([2.0, 2.0]))
            .with_mode(burn::nn::interpolate::InterpolateMode::Linear)
            .with_align_corners(false)
            .init();
        let averagepool2d1 = AvgPool2dConfig::new([8, 8])
            .with_strides([8, 8])
            .with_padding(PaddingConfig2d::Valid)
            .with_count_include_pad(false)
            .with_ceil_mode(false)
            .init();
        Self {
            constant12,
            constant13,
            conv2d1,
            batchnormalization1,
            maxpool2d1,
            conv2d2,
            convtranspose2d1,
            instancenormalization1,
            resize1,
            averagepool2d1,
            phantom: core::marker::PhantomData,
            device: device.clone(),
        }
    }

    #[allow(clippy::let_and_return, clippy::approx_constant)]
    pub fn forward(&self, input: Tensor<B, 4>) -> Tensor<B, 2> {
        let constant12_out1 = self.constant12.val();
        let constant13_out1 = self.constant13.val();
        let conv2d1_out1 = self.conv2d1.forward(input);
        let batchnormalization1_out1 = self.batchnormalization1.forward(conv2d1_out1);
        let relu1_out1 = burn::tensor::activation::relu(batchnormalization1_out1);
        let maxpool2d1_out1 = self.maxpool2d1.forward(relu1_out1);
        let conv2d2_out1 = self.conv2d2.forward(maxpool2d1_out1);
        let sigmoid1_out1 = burn::tensor::activation::sigmoid(conv2d2_out1.clone());
        let mul1_out1 = conv2d2_out1.mul(sigmoid1_out1);
        let convtranspose2d1_out1 = self.convtranspose2d1.forward(mul1_out1.clone());
        let instancenormalization1_out1 = self
            .instancenormalization1
            .forward(convtranspose2d1_out1);
        let resize1_out1 = self.resize1.forward(mul1_out1);
        let concat1_out1 = burn::tensor::Tensor::cat(
            [instancenormalization1_out1, resize1_out1].into(),
            1,
        );
        let relu2_out1 = burn::tensor::activation::relu(concat1_out1);
        let averagepool2d1_out1 = self.averagepool2d1.forward(relu2_out1);
        let flatten1_out1 = {
            let leading_dim = averagepool2d1_out1.shape()[..1].iter().product::<usize>()
                as i32;
            averagepool2d1_out1.reshape::<2, _>([leading_dim, -1])
        };
        let gemm1_out1 = flatten1_out1.matmul(constant12_out1.transpose())
            + constant13_out1.unsqueeze();
        gemm1_out1
    }
}
