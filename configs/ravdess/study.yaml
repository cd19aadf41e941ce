# Every row of the paper's tables and three more, on RAVDESS's mixtures, at a size for two CPU cores.
# Needs data.records=RAVDESS_RECORDS and data.noise=FOLDER. The CMGAN rows and the transfer columns
# also need data.transfer=CREMA_D_RECORDS.
base: ../paper/systems.yaml
rows:
  [raw, mcse, mvdr, wpe, wavlm, wavlm_se, cmgan, cmgan_tuned, estimated, clean, video,
   raw_early, mcse_early, mvdr_early, wpe_early,
   wavlm_early, wavlm_se_early, cmgan_early, cmgan_tuned_early,
   raw_late, mcse_late, mvdr_late, wpe_late]
notes:
  - The multi-channel front-end is told the talker's direction. The single-channel baselines are not.
  - Three layers of wav2vec 2.0 stand in for HuBERT and for WavLM, a frozen DINOv2 for the ViT, linear
    heads for the BiLSTMs, and CREMA-D for MSP-FACE. The front-end and CMGAN are small, and every
    stage is trained for a few hundred steps at most. The ablations switch off one stage of the one front-end.
data:
  trim: true
rooms:
  count: 120
  test_count: 40

stages:
  back_end:
    recipe: configs/ravdess/best.yaml
    encoder: facebook/wav2vec2-base-960h
    model: {depth: 0.25, trim: false}
    head: {first_layer: 0}
    hearing: {quality: true}
    data: {validation: 0.15}
    train: {steps: 300, refit: true}
  faces:
    video: {encoder: facebook/dinov2-small, pixels: 168, first_layer: 4}
    train: {fusion_learning_rate: 1e-3}
  wavlm_back_end:
    like: back_end
    init: raw # the first stage: a head on the frozen encoder
    model: {freeze: front, dropout: 0, time_mask: 0}
    hearing: {denoiser_units: 48}
    data: {validation: 0, crop_seconds: 2.5, buckets: 1}
    train: {steps: 60, batch_size: 8, learning_rate: 2e-3, encoder_learning_rate: 5e-5, unfreeze: 0.1}
  after_fine_tuning:
    like: back_end
    model: {freeze: encoder}
    hearing: {fresh: false, denoising: 0, quality: false}
    data: {crop_seconds: 8, buckets: 4}
    train: {batch_size: 32, learning_rate: 0.009}
  front_end:
    recipe: configs/front_end_small.yaml
    rooms: {separation: [0, 180]}
    mixing: {direction_error: 0, gain_error: 0}
    data: {crop_seconds: 2}
  without_dereverberation: {frontend: front_end, hearing: {stages: mvdr}}
  without_separation: {frontend: front_end, hearing: {stages: wpe}}
  published_cmgan:
    recipe: configs/cmgan_small.yaml
    corpus: transfer
    rooms: {order: 0, count: 8, test_count: 8}
  tuned_cmgan:
    recipe: configs/cmgan_small.yaml
    init: published_cmgan
    mixing: {alone: 0, snr: [0, 20]}
    train: {steps: 100, learning_rate: 3e-3}
  transfer:
    data: {test_speakers: [1004, 1010], train_share: 0.03, validation: 0}
    hearing: {quality: false}
