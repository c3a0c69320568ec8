name: vit_base_patch16_224.dino  # any timm model that gives feature maps
