"""What to offer each customer: ranked products, slates and coupons."""
