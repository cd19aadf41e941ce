# Every system of the cocktail-party paper's Tables 1 and 2, at full size. A study adds its `rows`.
# Needs data.records=RECORDS and data.noise=FOLDER. data.transfer=RECORDS adds the MSP-FACE columns,
# and stages.published_cmgan.given=FILE the rows that start from CMGAN's checkpoint.
notes:
  - The multi-channel front-end is told the talker's direction. The single-channel baselines are not.
rooms:
  array: linear15
  count: 6000
  test_count: 500
  order: 10
train:
  final: false

stages:
  # Sizes and budgets. A smaller study replaces these, and keeps the rest.
  back_end:
    recipe: configs/paper/recognizer.yaml
    hearing: {mixtures: 20, quality: true}
  faces:
    video: {encoder: google/vit-base-patch16-224, freeze: false, head: bilstm, units: 60}
    fusion: {hidden: 120}
  wavlm_back_end:
    like: back_end
    encoder: microsoft/wavlm-large # 24 layers of 1024
    head: {kind: attentive}
    train: {unfreeze: 0.2, encoder_learning_rate: 2.5e-5}
  front_end:
    recipe: configs/front_end.yaml
  mvdr_alone:
    like: front_end
    cascade: {stages: mvdr}
  wpe_alone:
    like: front_end
    cascade: {stages: wpe}
  without_dereverberation: {frontend: mvdr_alone}
  without_separation: {frontend: wpe_alone}
  published_cmgan:
  tuned_cmgan:
    recipe: configs/cmgan.yaml
    init: published_cmgan
    train: {steps: 40000, learning_rate: 1e-4}
  after_fine_tuning: {train: {unfreeze: 0}}
  transfer:
    train: {steps: 2000}

  early: {like: faces, fusion: {kind: attention}}
  late: {like: faces, fusion: {kind: weighted}}

  raw:
    title: The first microphone
    like: back_end
    frontend: none
    paper: [0.525, 0.542, 0.532]
    transfer: true
  wavlm:
    title: WavLM, fine-tuned on mixtures
    like: wavlm_back_end
    frontend: none
    hearing: {fresh: true}
    paper: [0.543, 0.556, 0.551]
    against: raw
    transfer: true
  wavlm_se:
    title: WavLM, with joint enhancement
    like: wavlm
    hearing: {denoising: 1}
    paper: [0.557, 0.577, 0.568]
    against: raw
    transfer: true
  cmgan:
    title: CMGAN
    like: back_end
    frontend: published_cmgan
    paper: [0.565, 0.583, 0.577]
    against: raw
    transfer: true
  cmgan_tuned:
    title: CMGAN, fine-tuned on mixtures
    like: back_end
    frontend: tuned_cmgan
    paper: [0.571, 0.580, 0.576]
    against: raw
    transfer: true
  mcse:
    title: DNN-WPE and MVDR
    like: back_end
    frontend: front_end
    paper: [0.652, 0.662, 0.659]
    against: [raw, wavlm, wavlm_se, cmgan, cmgan_tuned, mvdr, wpe]
    transfer: true
  mvdr:
    title: Without dereverberation
    like: [back_end, without_dereverberation]
    paper: [0.632, 0.639, 0.640]
  wpe:
    title: Without separation
    like: [back_end, without_separation]
    paper: [0.566, 0.572, 0.568]

  wavlm_early:
    title: WavLM and faces, early
    like: [wavlm, early, after_fine_tuning]
    init: wavlm
    paper: [0.735, 0.748, 0.744]
    transfer: true
  wavlm_se_early:
    title: WavLM with joint enhancement, and faces, early
    like: [wavlm_se, early, after_fine_tuning]
    init: wavlm_se
    paper: [0.749, 0.756, 0.753]
    transfer: true
  cmgan_early:
    title: CMGAN and faces, early
    like: [cmgan, early]
    paper: [0.752, 0.759, 0.757]
    transfer: true
  cmgan_tuned_early:
    title: Fine-tuned CMGAN and faces, early
    like: [cmgan_tuned, early]
    paper: [0.755, 0.761, 0.759]
    transfer: true
  mcse_early:
    title: DNN-WPE, MVDR and faces, early
    like: [mcse, early]
    paper: [0.783, 0.795, 0.792]
    against: [wavlm_se_early, cmgan_tuned_early, mvdr_early, wpe_early, raw_early, mcse_late]
    transfer: true
  mvdr_early:
    title: Early, without dereverberation
    like: [mvdr, early]
    paper: [0.754, 0.777, 0.766]
  wpe_early:
    title: Early, without separation
    like: [wpe, early]
    paper: [0.728, 0.753, 0.745]
  raw_early:
    title: Early, the first microphone
    like: [raw, early]
    paper: [0.715, 0.741, 0.734]

  mcse_late:
    title: DNN-WPE, MVDR and faces, late
    like: [mcse, late]
    paper: [0.759, 0.781, 0.775]
    against: [mvdr_late, wpe_late, raw_late]
  mvdr_late:
    title: Late, without dereverberation
    like: [mvdr, late]
    paper: [0.734, 0.761, 0.752]
  wpe_late:
    title: Late, without separation
    like: [wpe, late]
    paper: [0.712, 0.747, 0.734]
  raw_late:
    title: Late, the first microphone
    like: [raw, late]
    paper: [0.703, 0.739, 0.723]

  # The paper has none of these.
  clean:
    title: Clean speech
    like: back_end
    hearing: {mixtures: 1, quality: false}
    model: {trim: true}
  video:
    title: Faces alone
    like: [back_end, faces]
    encoder: null
    hearing: {mixtures: 1, quality: false}
  estimated:
    title: DNN-WPE and MVDR, with an estimated direction
    like: mcse
    hearing: {direction: estimated}
    against: raw
  joint:
    title: The front-end and the recogniser, fine-tuned together
    like: mcse
    init: mcse
    hearing: {fresh: true}
    train: {frontend_learning_rate: 2e-5}
    against: mcse
